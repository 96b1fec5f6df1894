//! From the sequences of a bundle to the tiles that the kernels take.

use std::ops::Range;

use super::ordered::Duty;
use super::scanner::Scanner;
use super::tile_scan::{Cuts, States, TileScan};
use crate::cpu::bounds::Batch;
use crate::cpu::simd::{Isa, TileShape};
use crate::cpu::tile::{Patch, Tile};
use crate::cpu::tiling::{Block, Bundle, Tiling};
use crate::cpu::tuning::{FETCHED_EARLY, LAG_UNIT};
use crate::cpu::workspace::Scratch;
use crate::plan::{OUT, Origin, ScanPlan, Walk, X};

/// Its lines run forwards. Along them the initial states step from one segment to the next.
pub struct ScanJob<'a> {
    pub isa: Isa,
    pub out: Origin,
    pub x: Origin,
    pub factors: Option<Origin>,
    pub initials: Option<Origin>,
    pub tiling: Tiling<'a, 4>,
    pub scanner: Scanner,
    /// The tiles in a whole stretch.
    pub stretch: usize,
    /// Whether its lines are short rows, a tile of which goes end to end as one.
    pub is_packed: bool,
    pub exclusive: bool,
    pub streams: bool,
}

/// A line, or the segment of it with this number.
pub struct Sequence {
    pub number: usize,
    pub span: Range<usize>,
}

/// One pass over a stretch.
#[derive(Clone, Copy)]
pub struct Pass {
    pub duty: Duty,
    /// If its duty continues, it starts from these. It leaves its totals there.
    pub states: States,
    /// The elements from it to the stretch that this thread will likely take next, or 0 if it has no totalling pass.
    pub ahead: usize,
}

/// What a tile holds of its sequences. See [`TileScan`].
struct Piece<'a> {
    span: Range<usize>,
    sequences: Range<usize>,
    cuts: Cuts<'a>,
    starts: bool,
    ends: bool,
    /// The elements of its stretch that come before it.
    behind: usize,
}

impl ScanJob<'_> {
    /// The traffic of an element.
    pub fn bytes(&self) -> usize {
        self.out.dtype.size() + self.x.dtype.size() + self.factors.map_or(0, |a| a.dtype.size())
    }

    pub fn states(&self, bundle: &Bundle<4>, buffer: *mut u8) -> States {
        States::new(buffer, self.tiling.width, self.scanner.kernels.lane.size()).of_first(bundle.lines)
    }

    pub fn stretches(&self, sequence: &Sequence) -> usize {
        let (length, stretch) = (sequence.span.len(), self.stretch * self.tiling.run);
        if length <= stretch { 1 } else { length.div_ceil(stretch) }
    }

    /// On this thread alone.
    pub unsafe fn scan_sequence(&self, bundle: &Bundle<4>, sequence: &Sequence, scratch: Scratch) {
        let (states, stretches) = (self.states(bundle, scratch.per_line()), self.stretches(sequence));
        for stretch in 0..stretches {
            let duty = Duty { writes: true, totals: stretch + 1 < stretches, continues: stretch > 0 };
            self.scan_stretch(bundle, sequence, stretch, Pass { duty, states, ahead: 0 }, scratch);
            if duty.totals {
                (self.scanner.kernels.carry_on)(self.isa, states);
            }
        }
    }

    pub unsafe fn scan_stretch(
        &self,
        bundle: &Bundle<4>,
        sequence: &Sequence,
        stretch: usize,
        pass: Pass,
        scratch: Scratch,
    ) {
        let (Sequence { number, span }, run) = (sequence, self.tiling.run);
        let first = span.start + stretch * self.stretch * run;
        let (mut start, last) = (first, span.end.min(first + self.stretch * run));
        while start < last {
            let end = last.min(start + run);
            let piece = Piece {
                span: start..end,
                sequences: *number..number + 1,
                cuts: Cuts::Every(end - start),
                starts: start == first && !pass.duty.continues,
                ends: end == span.end,
                behind: start - first,
            };
            self.scan_tile(bundle, piece, pass, scratch);
            start = end;
        }
    }

    pub unsafe fn scan_batch(
        &self,
        bundle: &Bundle<4>,
        Batch { segments, span, ends }: Batch,
        scratch: Scratch,
    ) {
        let piece =
            Piece { span, sequences: segments, cuts: Cuts::At(ends), starts: true, ends: true, behind: 0 };
        let pass =
            Pass { duty: Duty::WHOLE_SEQUENCE, states: self.states(bundle, scratch.per_line()), ahead: 0 };
        self.scan_tile(bundle, piece, pass, scratch);
    }

    unsafe fn scan_tile(
        &self,
        bundle: &Bundle<4>,
        piece: Piece,
        Pass { duty, states, ahead }: Pass,
        scratch: Scratch,
    ) {
        let Self { isa, scanner: Scanner { kernels, dtype, first }, exclusive, .. } = *self;
        let Piece { cuts, starts, ends, .. } = piece;
        let block = self.tiling.block(bundle, piece.span.clone());
        let TileShape { walk, rows, columns } = block.shape;
        let shape = if self.is_packed { TileShape::new(walk, 1, rows * columns) } else { block.shape };

        let is_dense_row = walk == Walk::Rows && self.tiling.along.strides[X] == 1 && self.x.dtype == dtype;
        let (ahead, lag) = match duty.writes {
            _ if ahead > 0 && is_dense_row => self.fetching(ahead, piece.behind, duty),
            true => (ahead, 0),
            false => (0, 0),
        };
        let from = self.read(&block, self.x, X, ahead, scratch.input());
        let factors =
            self.factors.map_or(from, |a| self.read(&block, a, ScanPlan::A, ahead, scratch.second_input()));
        let initials = self.initials.filter(|_| starts).map(|initials| {
            let entries =
                self.tiling.block(bundle, piece.sequences.clone()).patch(initials, ScanPlan::INITIAL);
            entries.pack(isa, kernels.lane, scratch.values());
            Tile::packed(scratch.values(), kernels.lane, entries.columns)
        });

        let out = block.patch(self.out, OUT);
        let overruns = walk == Walk::Rows && (shape.rows < rows || piece.sequences.len() > 1);
        let is_input = [from.address, factors.address].contains(&out.origin.address);
        let to = self.room(out, duty.writes && !(overruns && is_input), scratch.output());
        let tile = TileScan {
            shape,
            from,
            factors,
            lag,
            to,
            cuts,
            starts,
            ends,
            states,
            initials,
            first,
            exclusive,
            duty,
        };
        (kernels.scan)(isa, &tile);
        if duty.writes {
            out.write(isa, to);
        }
    }

    /// Both passes over a stretch of a row find it in cache, and between them they fetch the next, so memory never rests.
    /// Gives the elements from a tile to where it starts fetching, and its [`lag`](TileScan::lag).
    fn fetching(&self, ahead: usize, behind: usize, duty: Duty) -> (usize, usize) {
        if duty.writes {
            (ahead + (self.stretch * self.tiling.run - behind) * FETCHED_EARLY / LAG_UNIT, FETCHED_EARLY)
        } else {
            (ahead - behind * (LAG_UNIT - FETCHED_EARLY) / LAG_UNIT, LAG_UNIT - FETCHED_EARLY)
        }
    }

    /// An input's tile, which prefetches `ahead` elements along its lines, or what follows it if that is 0.
    #[inline(always)]
    unsafe fn read(
        &self,
        block: &Block<4>,
        origin: Origin,
        operand: usize,
        ahead: usize,
        buffer: *mut u8,
    ) -> Tile {
        let (patch, dtype) = (block.patch(origin, operand), self.scanner.dtype);
        let mut tile = match patch.as_one_row() {
            _ if !self.is_packed => patch.read(self.isa, dtype, buffer),
            Some(row) => row.read(self.isa, dtype, buffer),
            None => {
                patch.pack(self.isa, dtype, buffer);
                Tile::packed(buffer, dtype, patch.columns)
            }
        };
        if ahead > 0 && tile.address != buffer {
            tile.ahead =
                (ahead as isize).wrapping_mul(self.tiling.along.strides[operand] * dtype.size() as isize);
        } else if is_reversed(patch) {
            let is_whole = patch.columns == self.tiling.along.extent;
            let next = if is_whole {
                (patch.rows * patch.columns) as isize
            } else {
                -(ahead.max(patch.columns) as isize)
            };
            tile.ahead = to_lowest(buffer, patch, next);
        }
        tile
    }

    /// The output's tile, which is in `buffer` unless it `may_be_itself`.
    #[inline(always)]
    fn room(&self, out: Patch, may_be_itself: bool, buffer: *mut u8) -> Tile {
        let dtype = self.scanner.dtype;
        let tile = match if self.is_packed { out.as_one_row() } else { Some(out) } {
            Some(out) if may_be_itself => out.room(dtype, buffer, self.streams),
            _ => Tile::packed(buffer, dtype, out.columns),
        };
        if is_reversed(out) { Tile { ahead: to_lowest(buffer, out, 0), ..tile } } else { tile }
    }
}

/// Whether it is one span of memory, in which each row runs backwards.
fn is_reversed(patch: Patch) -> bool {
    patch.column_stride == -1 && patch.row_stride == patch.columns as isize
}

/// The bytes from a buffer to the start of such a span, once that is moved by so many elements.
fn to_lowest(buffer: *mut u8, patch: Patch, moved: isize) -> isize {
    patch.origin.offset(moved + 1 - patch.columns as isize).address.addr().wrapping_sub(buffer.addr())
        as isize
}
