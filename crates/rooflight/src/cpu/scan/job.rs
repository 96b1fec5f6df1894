//! From the sequences of a bundle to the tiles that the kernels take.

use std::ops::Range;

use super::ordered::Duty;
use super::scanner::Scanner;
use super::tile_scan::{Cuts, States, TileScan};
use crate::cpu::bounds::Batch;
use crate::cpu::simd::{Isa, TileShape};
use crate::cpu::tile::{Patch, Tile};
use crate::cpu::tiling::{Block, Bundle, Tiling};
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

/// What a tile holds of its sequences. See [`TileScan`].
struct Piece<'a> {
    span: Range<usize>,
    sequences: Range<usize>,
    cuts: Cuts<'a>,
    starts: bool,
    ends: bool,
    duty: Duty,
    states: States,
    /// The elements from here to what this thread will read next, if that is not what follows.
    ahead: usize,
}

impl ScanJob<'_> {
    /// The traffic of an element.
    pub fn bytes(&self) -> usize {
        self.out.dtype.size() + self.x.dtype.size() + self.factors.map_or(0, |a| a.dtype.size())
    }

    pub fn states(&self, bundle: &Bundle<4>, buffer: *mut u8) -> States {
        States::new(buffer, bundle.lines, self.scanner.kernels.lane.size())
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
            self.scan_stretch(bundle, sequence, stretch, duty, states, 0, scratch);
            if duty.totals {
                (self.scanner.kernels.carry_on)(self.isa, states);
            }
        }
    }

    /// If its duty continues, it starts from `states`. It leaves its totals there.
    #[expect(clippy::too_many_arguments)]
    pub unsafe fn scan_stretch(
        &self,
        bundle: &Bundle<4>,
        Sequence { number, span }: &Sequence,
        stretch: usize,
        duty: Duty,
        states: States,
        ahead: usize,
        scratch: Scratch,
    ) {
        let run = self.tiling.run;
        let first = span.start + stretch * self.stretch * run;
        let (mut start, last) = (first, span.end.min(first + self.stretch * run));
        while start < last {
            let end = last.min(start + run);
            let (starts, ends) = (start == first && !duty.continues, end == span.end);
            let (sequences, cuts) = (*number..number + 1, Cuts::Every(end - start));
            self.scan_tile(
                bundle,
                Piece { span: start..end, sequences, cuts, starts, ends, duty, states, ahead },
                scratch,
            );
            start = end;
        }
    }

    pub unsafe fn scan_batch(
        &self,
        bundle: &Bundle<4>,
        Batch { segments, span, ends }: Batch,
        scratch: Scratch,
    ) {
        let (cuts, duty, states) =
            (Cuts::At(ends), Duty::WHOLE_SEQUENCE, self.states(bundle, scratch.per_line()));
        let piece =
            Piece { span, sequences: segments, cuts, starts: true, ends: true, duty, states, ahead: 0 };
        self.scan_tile(bundle, piece, scratch);
    }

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
        let stride = self.tiling.along.strides[operand];
        let mut tile = match patch.as_one_row() {
            _ if !self.is_packed => patch.read(self.isa, dtype, buffer),
            Some(row) => row.read(self.isa, dtype, buffer),
            None => {
                patch.pack(self.isa, dtype, buffer);
                Tile::packed(buffer, dtype, patch.columns)
            }
        };
        if ahead > 0 && tile.address != buffer {
            // Totalling brought this stretch into cache, which leaves the memory free to fetch another.
            tile.ahead = (ahead as isize).wrapping_mul(stride * dtype.size() as isize);
        } else if patch.column_stride == -1 && patch.row_stride == patch.columns as isize {
            let is_whole = patch.columns == self.tiling.along.extent;
            let next = if is_whole {
                (patch.rows * patch.columns) as isize
            } else {
                -(ahead.max(patch.columns) as isize)
            };
            tile.ahead = lowest(patch, next).addr().wrapping_sub(buffer.addr()) as isize;
        }
        tile
    }

    unsafe fn scan_tile(&self, bundle: &Bundle<4>, piece: Piece, scratch: Scratch) {
        let Self { isa, scanner, exclusive, .. } = *self;
        let Piece { cuts, starts, ends, duty, states, ahead, .. } = piece;
        let block = self.tiling.block(bundle, piece.span.clone());
        let TileShape { walk, rows, columns } = block.shape;
        let shape = if self.is_packed { TileShape::new(walk, 1, rows * columns) } else { block.shape };

        // With two inputs, each of a stretch's two passes fetches one of the next.
        let from = self.read(&block, self.x, X, if duty.writes { ahead } else { 0 }, scratch.input());
        let factors = self.factors.map_or(from, |a| {
            self.read(&block, a, ScanPlan::A, if duty.writes { 0 } else { ahead }, scratch.second_input())
        });
        let initials = self.initials.filter(|_| starts).map(|initials| {
            let entries =
                self.tiling.block(bundle, piece.sequences.clone()).patch(initials, ScanPlan::INITIAL);
            entries.pack(isa, scanner.kernels.lane, scratch.values());
            Tile::packed(scratch.values(), scanner.kernels.lane, entries.columns)
        });

        let out = block.patch(self.out, OUT);
        let out_row = out.as_one_row();
        let staged = Tile::packed(scratch.output(), scanner.dtype, columns);
        let overruns = walk == Walk::Rows && (self.is_packed && rows > 1 || piece.sequences.len() > 1);
        let mut to = match out_row {
            _ if !duty.writes => staged,
            _ if overruns && [from.address, factors.address].contains(&out.origin.address) => staged,
            _ if !self.is_packed => out.room(scanner.dtype, scratch.output(), self.streams),
            Some(row) => row.room(scanner.dtype, scratch.output(), self.streams),
            None => staged,
        };
        if duty.writes && out.column_stride == -1 && out.row_stride == columns as isize {
            to.ahead = lowest(out, 0).addr().wrapping_sub(to.address.addr()) as isize;
        }
        let first = scanner.first;
        let pass = TileScan {
            shape,
            from,
            factors,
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
        (scanner.kernels.scan)(isa, &pass);
        if duty.writes {
            out.write(isa, to);
        }
    }
}

/// The lowest address of reversed rows, once they are moved by so many elements. Kernels prefetch from there on.
fn lowest(patch: Patch, moved: isize) -> *mut u8 {
    patch.origin.offset(moved + 1 - patch.columns as isize).address
}
