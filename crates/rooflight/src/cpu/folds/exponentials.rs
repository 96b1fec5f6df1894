//! A line's maximum and the sum of its exponentials relative to that, for logsumexp and softmax.

use fearless_simd::prelude::*;

use super::fold::{Combine, Folder, Max};
use crate::DType;
use crate::cpu::simd::math::{self, Reals};
use crate::cpu::simd::{Isa, Real, TileShape, prefetch, sweep, vectorize, vectorize_widely, with_format};
use crate::cpu::summarize::{Summarize, Tiles};
use crate::cpu::summary::Summary;
use crate::cpu::tile::{Patch, Tile, convert};
use crate::cpu::workspace::Scratch;
use crate::plan::{Fold, Origin};

/// The fields of a summary. A tile's are found in the compute type, and merged in f64.
pub const MAXIMUM: usize = 0;
pub const TOTAL: usize = 1;

/// What to subtract from a line before exponentiating: its maximum, or 0 if nothing is left of it.
#[inline(always)]
pub fn pivot<S: Simd, V: Reals<S>>(maximum: V) -> V {
    maximum.zero_where(maximum.simd_eq(maximum.all(f64::NEG_INFINITY)))
}

/// The exponential of `x` relative to that of its line's maximum, with their gap times `gain`.
#[inline(always)]
pub fn share_of<S: Simd, V: Reals<S>>(x: V, maximum: V, gain: f64) -> V {
    math::exp_falling((x - pivot(maximum)) * x.all(gain))
}

/// Sums the exponentials of a tile of f32 or f64, whose maxima are in `summary`, and stores them in `keep`. `gain`
/// multiplies each element's gap to its maximum.
///
/// This is bound by arithmetic, so meanwhile it prefetches the `wanted` tile.
pub unsafe fn exponentiate(
    isa: Isa,
    shape: TileShape,
    tile: Tile,
    summary: Summary,
    gain: f64,
    keep: Tile,
    wanted: Tile,
) {
    with_format!(tile.dtype, [F32: f32, F64: f64], |T| if gain == 1.0 {
        vectorize_widely!(isa, T, |zeros| exponentiate_as::<T, _, _>(zeros, shape, tile, summary, 1.0, keep, wanted))
    } else {
        vectorize_widely!(isa, T, |zeros| exponentiate_as::<T, _, _>(zeros, shape, tile, summary, gain, keep, wanted))
    })
}

/// A `gain` that is a constant 1 costs nothing.
#[inline(always)]
pub unsafe fn exponentiate_as<T: Real, S: Simd, V: SimdFloat<S, Element = T>>(
    zeros: V,
    shape: TileShape,
    tile: Tile,
    summary: Summary,
    gain: f64,
    keep: Tile,
    wanted: Tile,
) {
    let (simd, size) = (zeros.token(), wanted.dtype.size());
    sweep::<S, V, 1, 1>(
        shape,
        [summary.field(MAXIMUM)],
        [summary.field(TOTAL)],
        (simd, [T::default()]),
        #[inline(always)]
        |[total], at, [maximum]| {
            prefetch(wanted.row(at.row).wrapping_add(at.column * size));
            let exponential = share_of(tile.load::<T, S, V>(simd, at), maximum, gain);
            keep.store::<T, S, _>(at, exponential);
            [total + exponential]
        },
        #[inline(always)]
        |[a], [b]| [a + b],
    );
}

/// Converts the first two fields.
pub unsafe fn convert_pair(isa: Isa, (from, source): (Summary, DType), (to, target): (Summary, DType)) {
    for field in 0..2 {
        convert(isa, from.origin(field, source), to.origin(field, target), from.lines());
    }
}

pub unsafe fn merge(isa: Isa, into: Summary, later: Summary, gain: f64) {
    #[inline(always)]
    unsafe fn kernel<S: Simd>(simd: S, into: Summary, later: Summary, gain: f64) {
        into.update::<S, S::f64s, 2>(
            simd,
            later,
            #[inline(always)]
            |a, b| {
                let maximum = Max::combine(a[MAXIMUM], b[MAXIMUM]);
                let earlier = a[TOTAL] * share_of(a[MAXIMUM], maximum, gain);
                [maximum, earlier + b[TOTAL] * share_of(b[MAXIMUM], maximum, gain)]
            },
        );
    }
    vectorize!(isa, |simd| kernel(simd, into, later, gain))
}

/// Replaces each maximum with the line's logsumexp.
pub unsafe fn take_logarithm(isa: Isa, summary: Summary) {
    #[inline(always)]
    unsafe fn kernel<S: Simd>(simd: S, summary: Summary) {
        summary.update::<S, S::f64s, 2>(
            simd,
            summary,
            #[inline(always)]
            |[maximum, total], _| [maximum.is_finite().select(maximum + math::log(total), maximum), total],
        );
    }
    vectorize!(isa, |simd| kernel(simd, summary))
}

/// Turns the summary of whole lines into their [`pivot`]s, and the inverses and the logarithms of their totals. Those
/// of a line with nothing left of it are all 0.
pub unsafe fn normalisers(isa: Isa, summary: Summary) {
    #[inline(always)]
    unsafe fn kernel<S: Simd>(simd: S, summary: Summary) {
        summary.update::<S, S::f64s, 3>(
            simd,
            summary,
            #[inline(always)]
            |[maximum, total, _], _| {
                let empty = total.simd_eq(total.all(0.0));
                [
                    pivot(maximum),
                    (total.all(1.0) / total).zero_where(empty),
                    math::log(total).zero_where(empty),
                ]
            },
        );
    }
    summary.field::<f64>(2).write_bytes(0, summary.lines());
    vectorize!(isa, |simd| kernel(simd, summary))
}

pub struct Exponentiating<'a> {
    pub isa: Isa,
    pub tiles: Tiles<'a>,
    /// It multiplies each element's gap to its maximum.
    pub gain: f64,
    /// Where to pack the exponentials, if there is only one tile.
    pub keep: Option<Origin>,
}

impl Summarize for Exponentiating<'_> {
    unsafe fn describe(&self, tile: usize, into: Summary, scratch: Scratch) {
        let (isa, (shape, patch)) = (self.isa, (self.tiles)(tile, scratch));
        let dtype = patch.origin.dtype.compute();
        let (tile, own) =
            (patch.read(isa, dtype, scratch.input()), Summary::new(scratch.per_line(), into.lines()));
        Folder::new(Fold::Max, dtype, dtype).fold(isa, shape, tile, own);
        let discarded = Tile::packed(scratch.values(), dtype, 0);
        let next = patch.origin.offset(patch.rows as isize * patch.row_stride);
        let next = Patch { origin: next, ..patch }.footprint().unwrap_or(discarded);
        let keep = self.keep.map_or(discarded, |keep| Tile::packed(keep.address, dtype, shape.columns));
        exponentiate(isa, shape, tile, own, self.gain, keep, next);
        convert_pair(isa, (own, dtype), (into, DType::F64));
    }

    unsafe fn merge(&self, into: Summary, later: Summary) {
        merge(self.isa, into, later, self.gain);
    }
}
