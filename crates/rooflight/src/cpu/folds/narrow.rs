//! Sums of f32 or halves, of their squares or of both. They go a span at a time in f32, which takes a third of the
//! work of widening each element to f64. A line for which f32 will not do is summed again in f64.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use half::{bf16, f16};

use crate::DType::{BF16, F16, F32};
use crate::cpu::simd::math::power_of_two;
use crate::cpu::simd::{Format, Isa, TileShape, down_columns, sweep, vectorize, with_format};
use crate::cpu::summary::{FIELDS, Summary};
use crate::cpu::tile::Tile;
use crate::cpu::tuning::{FOLDED_ROW, MAX_LANES, NARROW_VECTORS};
use crate::plan::{Origin, Walk};

/// Those of the longest tile, with AVX2.
const MAX_SPANS: usize = FOLDED_ROW / (NARROW_VECTORS * MAX_LANES / 2);

macro_rules! with_narrow {
    ($dtype:expr, |$format:ident| $body:expr) => {
        with_format!($dtype, [F16: f16, BF16: bf16, F32: f32], |$format| $body)
    };
}

/// Sums each line of a tile into the first `N` fields, as f64. The first takes the elements or their `SQUARES`, and a
/// second takes the elements. `widely` does the same in f64 throughout, for any tile, and may write a third field.
#[inline(always)]
pub unsafe fn sum<const SQUARES: bool, const N: usize>(
    isa: Isa,
    shape: TileShape,
    tile: Tile,
    into: Summary,
    widely: impl Fn(TileShape, Tile, Summary),
) {
    // Short lines lie down columns, and too many of those would fail the tests that squares must pass.
    if !matches!(tile.dtype, F16 | BF16 | F32) || (SQUARES && shape.walk == Walk::Columns) {
        return widely(shape, tile, into);
    }
    if shape.walk == Walk::Columns {
        if !with_narrow!(tile.dtype, |F| vectorize!(isa, |simd| columns::<F, _>(simd, shape, tile, into))) {
            let wide = Summary::new(into.field(1), into.lines());
            widely(shape, tile, wide);
            for line in (0..into.lines()).filter(|&line| !(*into.field::<f64>(0).add(line)).is_finite()) {
                *into.field::<f64>(0).add(line) = *wide.field::<f64>(0).add(line);
            }
        }
        return;
    }
    let sum_rows = |shape, tile: Tile, into| {
        with_narrow!(tile.dtype, |F| vectorize!(isa, |simd| rows::<F, SQUARES, N, _>(
            simd, shape, tile, into
        )))
    };
    let bytes = isa.vector_bytes();
    let is_long = !SQUARES && bytes < 64 && shape.rows > 2 && shape.columns > 2 * NARROW_VECTORS * bytes / 4;
    let all_hold = if is_long { by_pairs(shape, tile, into, sum_rows) } else { sum_rows(shape, tile, into) };
    for row in 0..if all_hold { 0 } else { shape.rows } {
        if !holds::<SQUARES, N>(into.fields::<f64, N>().map(|totals| *totals.add(row)), shape.columns) {
            let mut fields = [0; FIELDS];
            let own = Summary::of_one(&mut fields);
            widely(TileShape { rows: 1, ..shape }, Tile { address: tile.row(row), ..tile }, own);
            (0..FIELDS - 1).for_each(|field| *into.field::<u64>(field).add(row) = fields[field]);
        }
    }
}

/// [`sum`] of the elements of one dense row, as one kernel. None if that takes f64.
#[inline(always)]
pub unsafe fn lone_row(isa: Isa, x: Origin, length: usize) -> Option<f64> {
    #[inline(always)]
    unsafe fn kernel<F: Format<Lane = f32>, S: Simd>(simd: S, x: Origin, length: usize) -> Option<f64> {
        let mut fields = [0; FIELDS];
        let (tile, into) = (Tile::packed(x.address, x.dtype, 0), Summary::of_one(&mut fields));
        rows::<F, false, 1, S>(simd, TileShape::new(Walk::Rows, 1, length), tile, into)
            .then(|| *into.field(0))
    }
    if !matches!(x.dtype, F16 | BF16 | F32) {
        return None;
    }
    with_narrow!(x.dtype, |F| vectorize!(isa, |simd| kernel::<F, _>(simd, x, length)))
}

/// Takes a row from each half of the tile at a time. The spans of narrow vectors are too short for a prefetcher to follow
/// many rows at once.
#[inline(always)]
unsafe fn by_pairs(
    shape: TileShape,
    tile: Tile,
    into: Summary,
    sum_rows: impl Fn(TileShape, Tile, Summary) -> bool,
) -> bool {
    let (apart, mut fields, mut all_hold) = (shape.rows.div_ceil(2), [0u64; 2 * FIELDS], true);
    for first in 0..apart {
        let rows = if first + apart < shape.rows { 2 } else { 1 };
        let pair = Tile { address: tile.row(first), pitch: tile.pitch * apart as isize, ..tile };
        let own = Summary::new(fields.as_mut_ptr().cast(), rows);
        all_hold &= sum_rows(TileShape { rows, ..shape }, pair, own);
        (0..rows)
            .for_each(|row| *into.field::<f64>(0).add(first + row * apart) = *own.field::<f64>(0).add(row));
    }
    all_hold
}

/// Whether nothing overflowed, and the squares that underflowed are too small to count. Where both are summed, the
/// mean must also be within a deviation of zero, or the variance would cancel.
#[inline(always)]
fn holds<const SQUARES: bool, const N: usize>(totals: [f64; N], count: usize) -> bool {
    let is_centred = N == 1 || 2.0 * totals[N - 1] * totals[N - 1] <= totals[0] * count as f64;
    totals[0].is_finite() & (!SQUARES | (totals[0] >= power_of_two(-100))) & is_centred
}

/// Here a span is a group of rows. Returns whether every total is finite.
#[inline(always)]
unsafe fn columns<F: Format<Lane = f32>, S: Simd>(
    simd: S,
    shape: TileShape,
    tile: Tile,
    into: Summary,
) -> bool {
    let (totals, half) = (into.field::<f64>(0), S::f64s::LEN);
    down_columns::<S, S::f32s, _>(
        shape,
        #[inline(always)]
        |_| S::f32s::splat(simd, 0.0),
        #[inline(always)]
        |sum, at| sum + tile.stream_in::<F, S, S::f32s>(simd, at),
        #[inline(always)]
        |sum, at| {
            let (low, high) = sum.widen();
            for (first, mut part) in [(0, low), (half, high)] {
                if first < at.count {
                    let (total, count) = (totals.add(at.column + first).cast(), half.min(at.count - first));
                    if at.row > 0 {
                        part += f64::load::<S, S::f64s>(simd, total, count);
                    }
                    f64::store(total, count, part);
                }
            }
        },
    );
    (0..shape.columns).fold(true, |all_hold, line| all_hold & (*totals.add(line)).is_finite())
}

/// Returns whether every line holds.
#[inline(always)]
pub unsafe fn rows<F: Format<Lane = f32>, const SQUARES: bool, const N: usize, S: Simd>(
    simd: S,
    shape: TileShape,
    tile: Tile,
    into: Summary,
) -> bool {
    let (totals, span) = (into.fields::<f64, N>(), NARROW_VECTORS * S::f32s::LEN);
    // The spans of a single row are swept together, as if they were rows.
    let (is_single, mut spare) = (shape.rows == 1, [[MaybeUninit::<f32>::uninit(); MAX_SPANS]; N]);
    // The last field has room for two f32 a line.
    let parts: [*mut f32; N] = std::array::from_fn(|n| match is_single {
        true => spare[n].as_mut_ptr().cast(),
        false => into.field::<f32>(FIELDS - 1).add(n * into.lines()),
    });
    let pitch = if is_single { (span * F::SIZE) as isize } else { tile.pitch };
    let (mut all_hold, mut start) = (true, 0);
    while start < shape.columns {
        let spans = if is_single { ((shape.columns - start) / span).clamp(1, MAX_SPANS) } else { 1 };
        let tile = Tile { address: tile.address.add(start * F::SIZE), pitch, ..tile };
        sweep::<S, S::f32s, 0, N>(
            TileShape::new(Walk::Rows, shape.rows * spans, span.min(shape.columns - start)),
            [],
            parts,
            (simd, [0.0; N]),
            #[inline(always)]
            |mut sums, at, []| {
                let x: S::f32s = tile.stream_in::<F, S, _>(simd, at);
                for (n, sum) in sums.iter_mut().enumerate() {
                    *sum = if SQUARES && n == 0 { x.mul_add(x, *sum) } else { *sum + x };
                }
                sums
            },
            #[inline(always)]
            |mut a, b| {
                for n in 0..N {
                    a[n] += b[n];
                }
                a
            },
        );
        for part in 0..spans {
            all_hold = true;
            for row in 0..shape.rows {
                let mut sums = [0.0; N];
                for n in 0..N {
                    let before = if start == 0 { 0.0 } else { *totals[n].add(row) };
                    sums[n] = before + f64::from(*parts[n].add(part + row));
                    totals[n].add(row).write(sums[n]);
                }
                all_hold &= holds::<SQUARES, N>(sums, shape.columns);
            }
            start += span;
        }
    }
    all_hold
}
