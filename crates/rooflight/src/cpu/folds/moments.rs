//! Means and squared deviations, kept in f64, for the variance and the norms.
//!
//! Rows of f32 and halves are first tried in f32, about zero. Otherwise a tile's elements are taken relative to a pivot
//! near them, so that a large mean does not cancel. Tiles are merged by Chan's formula.

use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::fold::{Sum, merge};
use super::narrow;
use crate::DType;
use crate::cpu::simd::{At, Format, Isa, TileShape, Wide, each_vector, sweep, vectorize, with_format};
use crate::cpu::summarize::{Summarize, Tiles};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;
use crate::cpu::workspace::Scratch;
use crate::plan::Walk;

/// The fields of a summary. The squares are about the mean, which is the pivot plus the offset. Moments that are
/// not centred have only the squares, about zero.
pub const SQUARES: usize = 0;
pub const OFFSET: usize = 1;
pub const PIVOT: usize = 2;
const COUNT: usize = 3;

pub struct MeasuredTiles<'a> {
    pub isa: Isa,
    pub tiles: Tiles<'a>,
    pub centred: bool,
    /// What to multiply each line by first. Only f64 lines may have this.
    pub scales: Option<&'a [f64]>,
}

macro_rules! with_widened {
    ($dtype:expr, |$format:ident| $body:expr) => {
        with_format!($dtype, [F16: Wide<f16>, BF16: Wide<bf16>, F32: Wide<f32>, F64: f64], |$format| $body)
    };
}

impl Summarize for MeasuredTiles<'_> {
    unsafe fn describe(&self, tile: usize, into: Summary, scratch: Scratch) {
        let (isa, (shape, patch)) = (self.isa, (self.tiles)(tile, scratch));
        let mut tile = patch.read(isa, patch.origin.dtype, scratch.input());
        if let Some(scales) = self.scales {
            tile = scaled(shape, tile, scales, scratch.values());
        }
        measure_tile(isa, self.centred, shape, tile, into);
    }

    unsafe fn merge(&self, into: Summary, later: Summary) {
        if !self.centred {
            return merge::<f64, Sum>(self.isa, into, later);
        }
        vectorize!(self.isa, |simd| merge_centred(simd, into, later))
    }
}

unsafe fn measure_tile(isa: Isa, centred: bool, shape: TileShape, tile: Tile, into: Summary) {
    if !centred {
        return narrow::sum::<true, 1>(isa, shape, tile, into, |shape, tile, into| {
            with_widened!(tile.dtype, |F| vectorize!(isa, |simd| squares::<F, _>(simd, shape, tile, into)))
        });
    }
    let deviate = |from_firsts, shape, tile: Tile, into| {
        with_widened!(tile.dtype, |F| vectorize!(isa, |simd| deviations::<F, _>(
            simd,
            shape,
            tile,
            from_firsts,
            into
        )))
    };
    into.field::<f64>(PIVOT).write_bytes(0, into.lines());
    narrow::sum::<true, 2>(isa, shape, tile, into, |shape, tile, into| deviate(true, shape, tile, into));
    vectorize!(isa, |simd| centre(shape.length(), into));
    // A first element far from the rest costs a few digits, which only f64 cannot spare.
    if tile.dtype == DType::F64 {
        for line in 0..into.lines() {
            *into.field::<f64>(PIVOT).add(line) += *into.field::<f64>(OFFSET).add(line);
        }
        deviate(false, shape, tile, into);
        vectorize!(isa, |simd| centre(shape.length(), into));
    }
}

/// [`measure_tile`] for a tile of one row, into a summary of zeros. Returns false if that would take a pass in f64.
#[inline(always)]
pub unsafe fn measure_row<F: Format<Lane = f32>, S: Simd>(
    simd: S,
    centred: bool,
    shape: TileShape,
    tile: Tile,
    into: Summary,
) -> bool {
    if !centred {
        return narrow::rows::<F, true, 1, S>(simd, shape, tile, into);
    }
    let holds = narrow::rows::<F, true, 2, S>(simd, shape, tile, into);
    centre(shape.columns, into);
    holds
}

#[cold]
unsafe fn scaled(shape: TileShape, tile: Tile, scales: &[f64], buffer: *mut u8) -> Tile {
    let scaled = Tile::packed(buffer, DType::F64, shape.columns);
    for row in 0..shape.rows {
        for column in 0..shape.columns {
            let scale = scales[if shape.walk == Walk::Rows { row } else { column }];
            *scaled.row(row).cast::<f64>().add(column) = *tile.row(row).cast::<f64>().add(column) * scale;
        }
    }
    scaled
}

#[inline(always)]
unsafe fn squares<F: Format<Lane = f64>, S: Simd>(simd: S, shape: TileShape, tile: Tile, into: Summary) {
    sweep::<S, S::f64s, 0, 1>(
        shape,
        [],
        [into.field(SQUARES)],
        (simd, [0.0]),
        #[inline(always)]
        |[squares], at, []| {
            let x: S::f64s = tile.stream_in::<F, S, _>(simd, at);
            [x.mul_add(x, squares)]
        },
        #[inline(always)]
        |[a], [b]| [a + b],
    );
}

/// Sums them and their squares: about each line's first element, or else about the pivots that it has.
#[inline(always)]
unsafe fn deviations<F: Format<Lane = f64>, S: Simd>(
    simd: S,
    shape: TileShape,
    tile: Tile,
    from_firsts: bool,
    into: Summary,
) {
    let pivots = into.field::<f64>(PIVOT);
    match (from_firsts, shape.walk) {
        (false, _) => {}
        (_, Walk::Rows) => {
            for row in 0..shape.rows {
                *pivots.add(row) = tile.load::<F, S, S::f64s>(simd, At::row(row, 0, 1))[0];
            }
        }
        (_, Walk::Columns) => each_vector(
            shape.columns,
            S::f64s::LEN,
            #[inline(always)]
            |column, count| {
                f64::store(
                    pivots.add(column).cast(),
                    count,
                    tile.load::<F, S, S::f64s>(simd, At::row(0, column, count)),
                )
            },
        ),
    }
    sweep::<S, S::f64s, 1, 2>(
        shape,
        [pivots],
        [into.field(SQUARES), into.field(OFFSET)],
        (simd, [0.0; 2]),
        #[inline(always)]
        |[squares, sum], at, [pivot]| {
            let deviation = tile.stream_in::<F, S, S::f64s>(simd, at) - pivot;
            [deviation.mul_add(deviation, squares), sum + deviation]
        },
        #[inline(always)]
        |a, b| [a[0] + b[0], a[1] + b[1]],
    );
}

/// Turns the sums of `count` deviations from the pivot into the mean's offset, and the squares about the mean.
#[inline(always)]
unsafe fn centre(count: usize, into: Summary) {
    let count = count as f64;
    // The compiler vectorizes this for many lines, and spares a lone row the partial loads and stores.
    for line in 0..into.lines() {
        let [squares, sum, counted] =
            [SQUARES, OFFSET, COUNT].map(|field| into.field::<f64>(field).add(line));
        let offset = *sum / count;
        // Squares that overflowed must stay infinite, and not become NaN.
        let centred =
            if *squares == f64::INFINITY && offset.is_finite() { *squares } else { *squares - *sum * offset };
        (*squares, *sum, *counted) = (if centred < 0.0 { 0.0 } else { centred }, offset, count);
    }
}

#[inline(always)]
unsafe fn merge_centred<S: Simd>(simd: S, into: Summary, later: Summary) {
    into.update::<S, S::f64s, 4>(
        simd,
        later,
        #[inline(always)]
        |mut a, b| {
            let gap = (b[PIVOT] - a[PIVOT]) + (b[OFFSET] - a[OFFSET]);
            let shift = gap * (b[COUNT] / (a[COUNT] + b[COUNT]));
            a[SQUARES] += b[SQUARES] + gap * shift * a[COUNT];
            a[OFFSET] += shift;
            a[COUNT] += b[COUNT];
            a
        },
    );
}
