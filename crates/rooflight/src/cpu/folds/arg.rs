//! Argmin and argmax. A tile is folded first, and searched only if it holds a line's new best.

use fearless_simd::prelude::*;

use super::fold::{Combine, Folder, Min, with_ordered};
use crate::DType;
use crate::cpu::simd::{
    At, Format, Isa, Lane, TileShape, VectorOf, sweep, vectorize, with_format, with_lane,
};
use crate::cpu::summarize::{Summarize, Tiles};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;
use crate::cpu::tuning::SOUGHT_ROW;
use crate::cpu::workspace::Scratch;
use crate::plan::Walk;

/// The fields of a summary: the best value, and its index as a u64.
const VALUE: usize = 0;
pub const INDEX: usize = 1;
/// Where in one tile the best value is, in the value's type.
const POSITION: usize = 2;

/// How the elements of a bundle's tiles are numbered.
#[derive(Clone, Copy)]
pub struct TileIndices<'a> {
    /// That of a tile's first element.
    pub first: &'a (dyn Fn(usize) -> u64 + Sync),
    /// From that of one element of a line to that of the next.
    pub step: u64,
    /// Leaves the first index of the best tile, so that only that one need be searched. It takes a single line, whose
    /// tiles' indices do not interleave.
    pub defers: bool,
}

pub struct Searching<'a> {
    pub isa: Isa,
    pub folder: Folder,
    pub largest: bool,
    pub tiles: Tiles<'a>,
    pub indices: TileIndices<'a>,
}

impl Searching<'_> {
    /// Finds the index of the value that `best` has from this tile.
    pub unsafe fn search_again(&self, tile: usize, best: Summary, scratch: Scratch) {
        self.search(tile, self.read(tile, scratch), best);
    }

    #[inline(always)]
    unsafe fn read(&self, tile: usize, scratch: Scratch) -> (TileShape, Tile) {
        let (shape, patch) = (self.tiles)(tile, scratch);
        (shape, patch.read(self.isa, self.folder.input, scratch.input()))
    }

    unsafe fn fold(&self, tile: usize, into: Summary, scratch: Scratch) -> (TileShape, Tile) {
        let (shape, values) = self.read(tile, scratch);
        self.folder.fold(self.isa, shape, values, into);
        (shape, values)
    }

    unsafe fn search(&self, tile: usize, (shape, values): (TileShape, Tile), into: Summary) {
        let (first, step) = ((self.indices.first)(tile), self.indices.step);
        if self.indices.defers {
            return into.field::<u64>(INDEX).write(first);
        }
        with_ordered!(values.dtype, |F| vectorize!(self.isa, |simd| search::<F, _>(
            simd, shape, values, into, first, step
        )))
    }

    /// Whether a value at an index beats what a line has so far. NaN beats every number, and a tie goes to the first.
    #[inline(always)]
    #[expect(clippy::eq_op, reason = "this finds NaN, in any lane type")]
    unsafe fn beats<T: Lane>(&self, value: T, index: u64, best: Summary, line: usize) -> bool {
        let (held, earlier) =
            (*best.field::<T>(VALUE).add(line), index < *best.field::<u64>(INDEX).add(line));
        let better = if self.largest { value > held } else { value < held };
        better | (earlier & (value == held)) | ((value != value) & (earlier | (held == held)))
    }
}

impl Summarize for Searching<'_> {
    unsafe fn describe(&self, tile: usize, into: Summary, scratch: Scratch) {
        self.search(tile, self.fold(tile, into, scratch), into);
    }

    unsafe fn merge(&self, into: Summary, later: Summary) {
        with_lane!(self.folder.lane, |T| for line in 0..into.lines() {
            let (value, index) = (*later.field::<T>(VALUE).add(line), *later.field::<u64>(INDEX).add(line));
            if self.beats(value, index, into, line) {
                (*into.field::<T>(VALUE).add(line), *into.field::<u64>(INDEX).add(line)) = (value, index);
            }
        })
    }

    unsafe fn absorb(&self, tile: usize, into: Summary, spare: Summary, scratch: Scratch) {
        let (values, first) = (self.fold(tile, spare, scratch), (self.indices.first)(tile));
        let improves = with_lane!(self.folder.lane, |T| {
            (0..into.lines()).any(|line| self.beats(*spare.field::<T>(VALUE).add(line), first, into, line))
        });
        if improves {
            self.search(tile, values, spare);
            self.merge(into, spare);
        }
    }
}

/// Makes the index all ones in each line whose best value is not finite.
pub unsafe fn keep_finite(lane: DType, best: Summary) {
    with_format!(lane, [F32: f32, F64: f64], |T| for line in 0..best.lines() {
        if !(*best.field::<T>(VALUE).add(line)).is_finite() {
            *best.field::<u64>(INDEX).add(line) = u64::MAX;
        }
    })
}

/// Finds the first element of each line that is its best value, or NaN.
#[inline(always)]
unsafe fn search<F: Format, S: Simd>(
    simd: S,
    shape: TileShape,
    tile: Tile,
    into: Summary,
    first: u64,
    step: u64,
) {
    if shape.walk == Walk::Rows && shape.columns >= SOUGHT_ROW {
        for row in 0..shape.rows {
            let position =
                seek::<F, S>(simd, tile, row, shape.columns, *into.field::<F::Lane>(VALUE).add(row));
            *into.field::<u64>(INDEX).add(row) = first + position as u64 * step;
        }
        return;
    }
    let positions = into.field::<F::Lane>(POSITION);
    sweep::<S, VectorOf<F, S>, 1, 1>(
        shape,
        [into.field(VALUE)],
        [positions],
        (simd, [Min::identity()]),
        #[inline(always)]
        |[found], at, [best]| {
            let value: VectorOf<F, S> = tile.load::<F, S, _>(simd, at);
            [(value.simd_eq(best) | value.simd_ne(value))
                .select(found.min(at.position::<S, VectorOf<F, S>>(simd)), found)]
        },
        #[inline(always)]
        |[a], [b]| [a.min(b)],
    );
    for line in 0..into.lines() {
        *into.field::<u64>(INDEX).add(line) = first + (*positions.add(line)).to_position() as u64 * step;
    }
}

/// The same for a row of at least a vector, as far as that element.
#[inline(always)]
unsafe fn seek<F: Format, S: Simd>(simd: S, tile: Tile, row: usize, length: usize, best: F::Lane) -> usize {
    let (lanes, best) = (VectorOf::<F, S>::LEN, VectorOf::<F, S>::splat(simd, best));
    let matches = {
        #[inline(always)]
        |column: usize| {
            let value: VectorOf<F, S> = tile.load::<F, S, _>(simd, At::row(row, column, lanes));
            value.simd_eq(best) | value.simd_ne(value)
        }
    };
    let (mut column, last) = (0, length - lanes);
    while column + 4 * lanes <= last {
        let (front, back) = (column, column + 2 * lanes);
        if (matches(front) | matches(front + lanes) | matches(back) | matches(back + lanes)).any_true() {
            break;
        }
        column += 4 * lanes;
    }
    loop {
        let found = matches(column).to_bitmask();
        if found != 0 || column == last {
            return column + (found.trailing_zeros() as usize).min(lanes - 1);
        }
        column = last.min(column + lanes);
    }
}
