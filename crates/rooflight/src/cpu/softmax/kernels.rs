//! The passes of softmax over a tile, before and after the exponentials.

use fearless_simd::prelude::*;

use crate::cpu::folds::exponentials::{MAXIMUM, TOTAL, exponentiate_as, pivot, share_of};
use crate::cpu::simd::math::{self, Reals};
use crate::cpu::simd::{
    Floats, Format, Isa, Lane, Real, TileShape, sweep, vectorize, vectorize_widely, with_format,
};
use crate::cpu::summary::{FIELDS, Summary};
use crate::cpu::tile::Tile;
use crate::cpu::tuning::MAX_LINES;
use crate::cpu::workspace::Scratch;
use crate::plan::{SoftmaxPlan, Walk};
use crate::{DType, Element};

/// The scaled elements of `from`, on their way to `to`, which is of the compute type.
#[derive(Clone, Copy)]
pub struct LogitTile {
    pub shape: TileShape,
    pub from: Tile,
    pub to: Tile,
    pub scale: f64,
    /// What a float mask is multiplied by.
    pub mask_scale: f64,
}

/// What is made of each logit's gap to its line's maximum, after the plan's gain.
#[derive(Clone, Copy)]
pub struct FromGaps {
    pub log: bool,
    pub gain: f64,
}

#[derive(Clone, Copy)]
pub struct Filter {
    /// In the dtype of the logits or their compute type, with the dtype that it had.
    pub mask: Option<(Tile, DType)>,
    /// For each line, the first position that it shows and the first after those, in the compute type.
    pub shown: Option<[*const u8; 2]>,
}

impl LogitTile {
    /// Applies the scale and the soft cap now, all but its last multiplication.
    pub unsafe fn capped(self, isa: Isa, cap: f64) -> Self {
        with_format!(self.from.dtype, |F| vectorize!(isa, |simd| self.cap::<F, _>(simd, cap)));
        Self { from: self.to, scale: cap, ..self }
    }

    #[inline(always)]
    unsafe fn cap<F: Format<Lane: Real>, S: Simd>(self, simd: S, cap: f64) {
        sweep::<S, Floats<F, S>, 0, 0>(
            self.shape,
            [],
            [],
            (simd, []),
            #[inline(always)]
            |[], at, []| {
                let x: Floats<F, S> = self.from.stream_in::<F, S, _>(simd, at);
                self.to.store::<F::Lane, S, _>(at, math::tanh(x * x.all(self.scale) / x.all(cap)));
                []
            },
            |[], []| [],
        );
    }

    /// Stores them, with minus infinity for those that are hidden, and finds each line's maximum.
    pub unsafe fn store(self, isa: Isa, filter: Filter, summary: Summary) {
        with_format!(self.from.dtype, |F| match filter {
            Filter { mask: None, shown: None } => {
                vectorize!(isa, |simd| self.filter::<F, F, false, _>(simd, filter, summary))
            }
            Filter { mask: Some((mask, _)), .. } if mask.dtype != self.from.dtype => {
                vectorize!(isa, |simd| self.filter::<F, <F as Format>::Lane, true, _>(simd, filter, summary))
            }
            _ => vectorize!(isa, |simd| self.filter::<F, F, true, _>(simd, filter, summary)),
        })
    }

    /// The maximum may lose a NaN, which the sum of exponentials then finds.
    #[inline(always)]
    unsafe fn filter<F: Format<Lane: Real>, Mask: Format<Lane = F::Lane>, const FILTERS: bool, S: Simd>(
        self,
        simd: S,
        filter: Filter,
        summary: Summary,
    ) {
        let hidden = Floats::<F, S>::splat(simd, Lane::LOWEST);
        let (scale, maxima) = (hidden.all(self.scale), summary.field(MAXIMUM));
        // What a mask is where it hides, and how much of it to add elsewhere.
        let is_bool = matches!(filter.mask, Some((_, DType::Bool)));
        let (hiding, weight) =
            if is_bool { (hidden.all(0.0), hidden.all(0.0)) } else { (hidden, hidden.all(self.mask_scale)) };
        // Bounds that go unused are still loaded, so they point at something initialised.
        static UNUSED: [f64; MAX_LINES] = [0.0; MAX_LINES];
        let [starts, ends] = filter.shown.unwrap_or([UNUSED.as_ptr().cast(); 2]);
        sweep::<S, Floats<F, S>, 2, 1>(
            self.shape,
            [starts.cast(), ends.cast()],
            [maxima],
            (simd, [Lane::LOWEST]),
            #[inline(always)]
            |[maximum], at, [start, end]| {
                let mut logit = self.from.stream_in::<F, S, Floats<F, S>>(simd, at) * scale;
                if FILTERS && let Some((mask, _)) = filter.mask {
                    let mask: Floats<F, S> = mask.stream_in::<Mask, S, _>(simd, at);
                    logit = mask.simd_eq(hiding).select(hidden, mask.mul_add(weight, logit));
                }
                if FILTERS && filter.shown.is_some() {
                    let position: Floats<F, S> = at.position(simd);
                    logit = (position.simd_ge(start) & position.simd_lt(end)).select(logit, hidden);
                }
                self.to.store::<F::Lane, S, _>(at, logit);
                [maximum.max(logit)]
            },
            #[inline(always)]
            |[a], [b]| [a.max(b)],
        );
    }
}

/// All the passes as one kernel, for a lone row that hides nothing, has no gain and keeps its dtype.
#[inline(always)]
pub unsafe fn lone_row<F: Format<Lane: Real>, S: Simd, V: SimdFloat<S, Element = F::Lane>>(
    zeros: V,
    plan: &SoftmaxPlan,
    scratch: Scratch,
) {
    let simd = zeros.token();
    let (shape, mut fields) = (TileShape::new(Walk::Rows, 1, plan.lines.line.extent), [0; FIELDS]);
    let own = Summary::of_one(&mut fields);
    let [from, to] = [plan.x, plan.out].map(|origin| Tile::packed(origin.address, origin.dtype, 0));
    let [values, discarded] =
        [scratch.values(), scratch.input()].map(|buffer| Tile::packed(buffer, F::Lane::DTYPE, 0));
    let logits = LogitTile { shape, from, to: values, scale: plan.scale, mask_scale: 1.0 };
    let outcome = FromGaps { log: plan.log, gain: 1.0 };
    logits.filter::<F, F, false, S>(simd, Filter { mask: None, shown: None }, own);
    exponentiate_as(zeros, shape, values, own, outcome.gain, if plan.log { discarded } else { values }, to);
    factors_as::<F::Lane, S>(simd, outcome, own, None);
    rescale_as::<F, true, S, V>(zeros, shape, values, to, outcome, own);
}

/// Turns a tile's summary into what [`rescale`] needs, given the whole lines' `totals` if there are other tiles.
///
/// That is a factor or, for the logarithm, two numbers to subtract in turn.
pub unsafe fn factors(isa: Isa, dtype: DType, outcome: FromGaps, own: Summary, totals: Option<Summary>) {
    with_format!(dtype, [F32: f32, F64: f64], |T| vectorize!(isa, |simd| factors_as::<T, _>(simd, outcome, own, totals)))
}

#[inline(always)]
unsafe fn factors_as<T: Real, S: Simd>(
    simd: S,
    FromGaps { log, gain }: FromGaps,
    own: Summary,
    totals: Option<Summary>,
) {
    own.update::<S, T::Native<S>, 2>(
        simd,
        totals.unwrap_or(own),
        #[inline(always)]
        |own, line| {
            let total = line[TOTAL];
            let empty = total.simd_eq(total.all(0.0));
            if log {
                return [pivot(line[MAXIMUM]), math::log(total).zero_where(empty)];
            }
            let share =
                if totals.is_some() { share_of(own[MAXIMUM], line[MAXIMUM], gain) } else { total.all(1.0) };
            [(share / total).zero_where(empty), total]
        },
    );
}

/// Writes the results for a tile of values or, with none, for hidden elements.
pub unsafe fn rescale(
    isa: Isa,
    shape: TileShape,
    from: Option<Tile>,
    to: Tile,
    outcome: FromGaps,
    factors: Summary,
) {
    // With a loop of their own, a line's hidden elements are computed and rounded once.
    with_format!(to.dtype, |F| match from {
        Some(from) => vectorize_widely!(isa, <F as Format>::Lane, |zeros| rescale_as::<F, true, _, _>(
            zeros, shape, from, to, outcome, factors
        )),
        None => vectorize_widely!(isa, <F as Format>::Lane, |zeros| rescale_as::<F, false, _, _>(
            zeros, shape, to, to, outcome, factors
        )),
    })
}

#[inline(always)]
unsafe fn rescale_as<
    F: Format<Lane: Real>,
    const SHOWN: bool,
    S: Simd,
    V: SimdFloat<S, Element = F::Lane>,
>(
    zeros: V,
    shape: TileShape,
    from: Tile,
    to: Tile,
    FromGaps { log, gain }: FromGaps,
    factors: Summary,
) {
    let (simd, hidden) = (zeros.token(), if log { zeros.all(f64::NEG_INFINITY) } else { zeros });
    sweep::<S, V, 2, 0>(
        shape,
        [factors.field(0), factors.field(1)],
        [],
        (simd, []),
        #[inline(always)]
        |[], at, [first, second]| {
            let value = if SHOWN { from.load::<F::Lane, S, _>(simd, at) } else { hidden };
            to.stream_out::<F, S, _>(
                at,
                if log { (value - first).mul_sub(zeros.all(gain), second) } else { value * first },
            );
            []
        },
        |[], []| [],
    );
}
