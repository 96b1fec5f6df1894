//! Sums of halves, or of their squares, along rows. They go a span at a time in f32, which takes a third of the work
//! of widening each element to f64. A row that leaves the range of f32 is summed again in f64.

use fearless_simd::prelude::*;
use half::{bf16, f16};

use crate::DType::{BF16, F16};
use crate::cpu::simd::math::power_of_two;
use crate::cpu::simd::{Format, Isa, Shape, sweep, vectorize, with_format};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;
use crate::cpu::tuning::NARROW_VECTORS;
use crate::plan::Walk;

/// Sums each line of a tile into the first field, as f64. `widely` does the same in f64 throughout, for any tile.
#[inline(always)]
pub unsafe fn sum<const SQUARES: bool>(
    isa: Isa,
    shape: Shape,
    tile: Tile,
    into: Summary,
    widely: impl Fn(Shape, Tile, Summary),
) {
    if shape.walk == Walk::Columns || !matches!(tile.dtype, F16 | BF16) {
        return widely(shape, tile, into);
    }
    let all_hold = with_format!(tile.dtype, [F16: f16, BF16: bf16], |F| {
        vectorize!(isa, |simd| kernel::<F, SQUARES, _>(simd, shape, tile, into))
    });
    for row in 0..if all_hold { 0 } else { shape.rows } {
        let total = into.field::<f64>(0).add(row);
        if !holds::<SQUARES>(*total) {
            widely(
                Shape { rows: 1, ..shape },
                Tile { address: tile.row(row), ..tile },
                Summary::new(total.cast(), 1),
            );
        }
    }
}

/// Whether nothing overflowed, and the squares that underflowed are too small to count.
#[inline(always)]
fn holds<const SQUARES: bool>(total: f64) -> bool {
    total.is_finite() & (!SQUARES | (total >= power_of_two(-100)))
}

/// Returns whether every total holds.
#[inline(always)]
unsafe fn kernel<F: Format<Lane = f32>, const SQUARES: bool, S: Simd>(
    simd: S,
    shape: Shape,
    tile: Tile,
    into: Summary,
) -> bool {
    let (totals, parts, span) = (into.field::<f64>(0), into.field::<f32>(1), NARROW_VECTORS * S::f32s::LEN);
    let mut all_hold = true;
    for start in (0..shape.columns).step_by(span) {
        let tile = Tile { address: tile.address.add(start * F::SIZE), ..tile };
        sweep::<S, S::f32s, 0, 1>(
            Shape { walk: Walk::Rows, columns: span.min(shape.columns - start), ..shape },
            [],
            [parts],
            (simd, [0.0]),
            #[inline(always)]
            |[sum], at, []| {
                let x: S::f32s = tile.stream_in::<F, S, _>(simd, at);
                [if SQUARES { x.mul_add(x, sum) } else { sum + x }]
            },
            #[inline(always)]
            |[a], [b]| [a + b],
        );
        all_hold = true;
        for row in 0..shape.rows {
            let total = if start == 0 { 0.0 } else { *totals.add(row) } + f64::from(*parts.add(row));
            totals.add(row).write(total);
            all_hold &= holds::<SQUARES>(total);
        }
    }
    all_hold
}
