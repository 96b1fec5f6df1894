//! Scans along rows, whole or in segments.

use super::access::Access;
use super::kernel::{Grid, kernel};
use super::params::{Param, fields};
use super::prelude::Constant;
use super::rows::{RowShape, Rows};
use super::running::{self, RunningKey};
use super::space::Divisor;
use super::tuning::{Chip, RowTiles, Team};
use super::{Cuda, offsets};
use crate::plan::{OUT, Origin, ScanPlan, Segments, X};
use crate::{DType, Result};

/// The constants that `scan_runs.cuh` needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RunsKey {
    running: RunningKey,
    reverse: bool,
    /// Of out, x and the factors.
    accesses: [Access; 3],
    resident: usize,
    shape: RowShape,
}

impl Constant for RunsKey {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.running.declare("running", prelude);
        self.reverse.declare("reverse", prelude);
        for (name, access) in ["out_access", "x_access", "factor_access"].into_iter().zip(self.accesses) {
            access.declare(name, prelude);
        }
        self.resident.declare("resident", prelude);
        self.shape.declare("shape", prelude);
    }
}

kernel!(
    "scan_rows",
    struct ScanRowsKey {
        runs: RunsKey,
    }
);

kernel!(
    "scan_segments",
    struct ScanSegmentsKey {
        runs: RunsKey,
        offset: DType,
    }
);

struct RowScan<'a> {
    plan: &'a ScanPlan,
    running: RunningKey,
    tiles: RowTiles,
    rows: Rows<'a, 4>,
}

impl RowScan<'_> {
    fn key(&self, shape: RowShape, access: impl Fn(Origin, usize) -> Access) -> RunsKey {
        let Self { plan, running, tiles, .. } = *self;
        let factors = running::factors(plan).map(|a| access(a, ScanPlan::A));
        let resident = tiles.resident(self.rows.cut, factors.is_some());
        let accesses = [access(plan.out, OUT), access(plan.x, X), factors.unwrap_or(Access::Broadcast)];
        RunsKey { running, reverse: plan.reverse, accesses, resident, shape }
    }

    /// The `RowScan` of `scan_runs.cuh`.
    fn param(&self) -> impl Param {
        let Self { plan, running, ref rows, .. } = *self;
        fields! { out: plan.out, x: plan.x, recurrence: running::recurrence(plan), rows: rows.param(running.operands()) }
    }

    /// In blocks. It is half of what L2 could hold, since a tile is fetched as the one that asks for it starts.
    fn prefetch_distance(&self, chip: Chip) -> usize {
        let read = self.plan.x.dtype.size() + running::factors(self.plan).map_or(0, |a| a.dtype.size());
        chip.prefetch_bytes() / 2 / (self.tiles.length() * read.max(self.plan.out.dtype.size()))
    }

    unsafe fn whole(&self, cuda: &Cuda) -> Result<()> {
        let rows = &self.rows;
        let runs = self.key(rows.shape(cuda.chip), |origin, operand| rows.access(origin, operand));
        let grid = rows.grid()?;
        cuda.with_window(if rows.cut.team == Team::Grid { grid.blocks } else { 0 }, |chains| {
            let params =
                fields! { scan: self.param(), prefetch_distance: self.prefetch_distance(cuda.chip), chains };
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(&ScanRowsKey { runs }, grid, runs.shape.wide, params) }
        })
    }

    unsafe fn in_segments(&self, cuda: &Cuda, segments: Segments) -> Result<()> {
        let (rows, line) = (&self.rows, self.rows.line);
        let places_in_row = line.extent.saturating_add(segments.count);
        let places = places_in_row.saturating_mul(rows.count());
        let grid = Grid::of(places.div_ceil(self.tiles.length())).check()?;
        let mut shape = rows.shape(cuda.chip).ragged();
        shape.wide = cuda.chip.is_wide(places);
        // A segment may start at any element.
        let runs = self
            .key(shape, |origin, operand| Access::of(origin, rows.cut.vector, line.strides[operand], [1]));
        let key = ScanSegmentsKey { runs, offset: segments.offsets.dtype };
        cuda.with_window(grid.blocks, |chains| {
            let packing = fields! {
                segments: offsets::param(segments, line.extent),
                segments_in_row: Divisor(segments.count),
                places_in_row: Divisor(places_in_row),
                places,
            };
            let density = line.extent as f64 / places_in_row as f64;
            let params = fields! { scan: self.param(), packing, density, chains };
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(&key, grid, shape.wide, params) }
        })
    }
}

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let (running, line) = (RunningKey::of(plan), plan.lines.line);
    let tiles = RowTiles::new(running.fold, running.value, running.vector());
    let cut = if plan.segments.is_some() { tiles.whole(1) } else { tiles.cut(line.extent) };
    let scan = RowScan { plan, running, tiles, rows: Rows { outer: &plan.lines.outer, line, cut } };
    // SAFETY: the plan is valid.
    unsafe {
        match plan.segments {
            None => scan.whole(cuda),
            Some(segments) => scan.in_segments(cuda, segments),
        }
    }
}
