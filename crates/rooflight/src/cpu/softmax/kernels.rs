//! The passes of softmax over a tile, before and after the exponentials.

use fearless_simd::prelude::*;

use crate::DType;
use crate::cpu::reduce::exponentials::{MAXIMUM, TOTAL, pivot};
use crate::cpu::simd::math::{self, Reals};
use crate::cpu::simd::{Floats, Format, Isa, Lane, Real, Shape, sweep, vectorize, with_format};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;
use crate::cpu::tuning::MAX_LINES;

/// The scaled elements of `from`, on their way to `to`, which is of the compute type.
#[derive(Clone, Copy)]
pub struct Logits {
    pub shape: Shape,
    pub from: Tile,
    pub to: Tile,
    pub scale: f64,
}

#[derive(Clone, Copy)]
pub struct Filter {
    /// In the compute type, with the dtype that it had.
    pub mask: Option<(Tile, DType)>,
    /// For each line, the first position that it shows and the first after those, in the compute type.
    pub shown: Option<[*const u8; 2]>,
}

impl Logits {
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
        with_format!(self.from.dtype, |F| if filter.mask.is_some() || filter.shown.is_some() {
            vectorize!(isa, |simd| self.filter::<F, true, _>(simd, filter, summary))
        } else {
            vectorize!(isa, |simd| self.filter::<F, false, _>(simd, filter, summary))
        })
    }

    /// The maximum may lose a NaN, which the sum of exponentials then finds.
    #[inline(always)]
    unsafe fn filter<F: Format<Lane: Real>, const FILTERS: bool, S: Simd>(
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
            if is_bool { (hidden.all(0.0), hidden.all(0.0)) } else { (hidden, hidden.all(1.0)) };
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
                    let mask: Floats<F, S> = mask.stream_in::<F::Lane, S, _>(simd, at);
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

/// Turns a tile's summary into what [`rescale`] needs, given the whole lines' `totals` if there are other tiles.
///
/// That is a factor or, for the logarithm, two numbers to subtract in turn.
pub unsafe fn factors(isa: Isa, dtype: DType, log: bool, own: Summary, totals: Option<Summary>) {
    #[inline(always)]
    unsafe fn kernel<T: Real, S: Simd>(simd: S, log: bool, own: Summary, totals: Option<Summary>) {
        own.update::<S, T::Native<S>, 2>(
            simd,
            totals.unwrap_or(own),
            #[inline(always)]
            |own, line| {
                let (pivot, total) = (pivot(line[MAXIMUM]), line[TOTAL]);
                let empty = total.simd_eq(total.all(0.0));
                if log {
                    return [pivot, math::log(total).zero_where(empty)];
                }
                let share =
                    if totals.is_some() { math::exp_falling(own[MAXIMUM] - pivot) } else { total.all(1.0) };
                [(share / total).zero_where(empty), total]
            },
        );
    }
    with_format!(dtype, [F32: f32, F64: f64], |T| vectorize!(isa, |simd| kernel::<T, _>(simd, log, own, totals)))
}

/// Writes the results for a tile of values or, with none, for hidden elements.
pub unsafe fn rescale(isa: Isa, shape: Shape, from: Option<Tile>, to: Tile, log: bool, factors: Summary) {
    #[inline(always)]
    unsafe fn kernel<F: Format<Lane: Real>, const SHOWN: bool, S: Simd>(
        simd: S,
        shape: Shape,
        from: Tile,
        to: Tile,
        log: bool,
        factors: Summary,
    ) {
        let hidden = Floats::<F, S>::splat(simd, if log { Lane::LOWEST } else { Default::default() });
        sweep::<S, Floats<F, S>, 2, 0>(
            shape,
            [factors.field(0), factors.field(1)],
            [],
            (simd, []),
            #[inline(always)]
            |[], at, [first, second]| {
                let value = if SHOWN { from.load::<F::Lane, S, _>(simd, at) } else { hidden };
                to.stream_out::<F, S, _>(at, if log { value - first - second } else { value * first });
                []
            },
            |[], []| [],
        );
    }
    // With a loop of their own, a line's hidden elements are computed and rounded once.
    with_format!(to.dtype, |F| match from {
        Some(from) => vectorize!(isa, |simd| kernel::<F, true, _>(simd, shape, from, to, log, factors)),
        None => vectorize!(isa, |simd| kernel::<F, false, _>(simd, shape, to, to, log, factors)),
    })
}
