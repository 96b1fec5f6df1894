//! Sums over rows.
//!
//! The last stage adds a few tiles in their own type, element by element. Their rows are then folded into a band's
//! sums, which are f64, and the bands merge in order.

use std::ops::Range;

use arrayvec::ArrayVec;

use crate::DType;
use crate::cpu::folds::fold::Folder;
use crate::cpu::folds::reducer::Reducer;
use crate::cpu::room::Room;
use crate::cpu::simd::{Isa, TileShape};
use crate::cpu::summary::{FIELDS, Summary};
use crate::cpu::tile::{Patch, Tile};
use crate::cpu::tiling::Tiling;
use crate::cpu::tuning::{CACHE_LINE, COLUMN_DEPTH};
use crate::plan::{BinaryOp, MAX_OUTPUTS, Origin, Output, Per, ROW_OPERANDS, Reduction, RowsPlan, Walk};

/// Whether its terms are divided by [`COLUMN_DEPTH`], so that a tile's sums cannot overflow.
pub fn is_scaled(output: &Output) -> bool {
    matches!(output.per, Per::Column { .. }) && output.origin.dtype.compute() == DType::F32
}

pub fn with_scaled_terms(plan: &RowsPlan, run: impl FnOnce(&RowsPlan)) {
    let (mut program, mut outputs) = (plan.program.clone(), plan.outputs.clone());
    let scale = program.push_constant(1.0 / COLUMN_DEPTH as f64, DType::F32);
    for output in outputs.iter_mut().filter(|output| is_scaled(output)) {
        let term = program.push_converted(output.node, DType::F32);
        output.node = program.push_binary(BinaryOp::Multiply, term, scale);
    }
    run(&RowsPlan { program: &program, outputs, lines: plan.lines.clone(), ..*plan })
}

#[derive(Clone, Copy)]
struct ColumnOutput {
    origin: Origin,
    stride: isize,
    reducer: Reducer,
    /// The bytes of one column's sums in the outputs before it.
    before: usize,
}

impl ColumnOutput {
    fn folder(&self) -> Folder {
        self.reducer.folder.expect("a sum is a fold")
    }
}

/// A plan's outputs per column. A band has their sums run by run, and within a run output by output.
pub struct ColumnOutputs<'a> {
    isa: Isa,
    tiling: &'a Tiling<'a, ROW_OPERANDS>,
    outputs: ArrayVec<ColumnOutput, MAX_OUTPUTS>,
    /// Of one column's sums in all the outputs.
    bytes: usize,
}

impl<'a> ColumnOutputs<'a> {
    /// None if it has none.
    pub fn of(isa: Isa, plan: &RowsPlan, tiling: &'a Tiling<'a, ROW_OPERANDS>) -> Option<Self> {
        let (mut outputs, mut bytes) = (ArrayVec::new(), 0);
        for (number, output) in plan.outputs.iter().enumerate() {
            let Per::Column { mean } = output.per else { continue };
            let (origin, dtype) = (output.origin, output.origin.dtype.compute());
            let rows = if mean { plan.lines.outer.count() as f64 } else { 1.0 };
            let divisor = if is_scaled(output) { rows / COLUMN_DEPTH as f64 } else { rows };
            let reducer = Reducer::new(Reduction::Mean, dtype, dtype, divisor);
            let stride = tiling.along.strides[plan.operand_of(number)];
            outputs.push(ColumnOutput { origin, stride, reducer, before: bytes });
            // A sum of f64 has its compensation too.
            bytes += 2 * dtype.size();
        }
        (bytes > 0).then_some(Self { isa, tiling, outputs, bytes })
    }

    /// Of a band's sums for so many runs.
    pub fn band_bytes(&self, runs: usize) -> usize {
        runs * self.tiling.run * self.bytes
    }

    /// An output's sums in a run, whose own start at `sums`.
    fn summary(&self, output: &ColumnOutput, run: usize, sums: *mut u8) -> Summary {
        Summary::new(sums.wrapping_add(output.before * self.tiling.run), self.tiling.span(run).len())
    }

    /// Merges a run's sums in each band into those of the first, and writes the outputs.
    pub unsafe fn finish(&self, run: usize, mut bands: impl Iterator<Item = *mut u8> + Clone) {
        let (first, span) = (bands.next().expect("there is a row"), self.tiling.span(run));
        for output in &self.outputs {
            let total = self.summary(output, run, first);
            bands
                .clone()
                .for_each(|sums| output.folder().merge(self.isa, total, self.summary(output, run, sums)));
            let Origin { address, dtype } = output.reducer.finish(self.isa, total);
            Patch::line(output.origin.offset(span.start as isize * output.stride), span.len(), output.stride)
                .write(self.isa, Tile::packed(address, dtype, span.len()));
        }
    }
}

/// One thread's way to the sums of a band, in some of the runs.
pub struct Adder<'a> {
    columns: &'a ColumnOutputs<'a>,
    runs: Range<usize>,
    band: *mut u8,
    /// A tile for each output and each run, unless all the runs share one. A summary follows them.
    room: Room,
    tiles: usize,
    tile_pitch: usize,
    /// The lines of the bundles whose values the tiles have, and how many bundles those are.
    lines: usize,
    depth: usize,
}

impl<'a> Adder<'a> {
    pub unsafe fn new(columns: &'a ColumnOutputs, runs: Range<usize>, band: *mut u8) -> Self {
        let Tiling { width, run, .. } = *columns.tiling;
        let widest = columns.outputs.iter().map(|output| output.folder().input.size()).fold(0, usize::max);
        // Tiles for all the runs of many rows would be as large as those rows.
        let (tiles, tile_pitch) =
            (if width == 1 { runs.len() } else { 1 }, (width * run * widest).next_multiple_of(CACHE_LINE));
        let bytes = columns.outputs.len() * tiles * tile_pitch;
        let room = Room::new(bytes + FIELDS * run * size_of::<f64>());
        room.address.write_bytes(0, bytes);
        band.write_bytes(0, columns.band_bytes(runs.len()));
        Self { columns, runs, band, room, tiles, tile_pitch, lines: 0, depth: 0 }
    }

    /// What the output of this number adds a run's values to.
    pub fn tile(&self, output: usize, run: usize) -> *mut u8 {
        let number = if self.tiles == 1 { 0 } else { run - self.runs.start };
        self.room.address.wrapping_add((output * self.tiles + number) * self.tile_pitch)
    }

    /// Has `add` add each run of a bundle of so many lines.
    pub unsafe fn add_bundle(&mut self, lines: usize, mut add: impl FnMut(&Self, usize)) {
        if lines != self.lines || self.depth == COLUMN_DEPTH {
            self.fold_all();
        }
        let shares_tiles = self.tiles < self.runs.len();
        (self.lines, self.depth) = (lines, self.depth + usize::from(!shares_tiles));
        for run in self.runs.clone() {
            add(self, run);
            if shares_tiles {
                self.fold(run);
            }
        }
    }

    /// Brings the band's sums up to date.
    pub unsafe fn fold_all(&mut self) {
        if std::mem::take(&mut self.depth) > 0 {
            self.runs.clone().for_each(|run| self.fold(run));
        }
    }

    unsafe fn fold(&self, run: usize) {
        let columns @ &ColumnOutputs { isa, tiling, .. } = self.columns;
        let across = if tiling.walk == Walk::Rows { Walk::Columns } else { Walk::Rows };
        let shape = TileShape::new(across, tiling.span(run).len(), self.lines);
        let own = Summary::new(self.tile(columns.outputs.len(), self.runs.start), shape.lines());
        let sums = self.band.add(columns.band_bytes(run - self.runs.start));
        for (number, output) in columns.outputs.iter().enumerate() {
            let (folder, tile) = (output.folder(), self.tile(number, run));
            folder.fold(isa, shape, Tile::packed(tile, folder.input, shape.columns), own);
            folder.merge(isa, columns.summary(output, run, sums), own);
            tile.write_bytes(0, shape.rows * shape.columns * folder.input.size());
        }
    }
}
