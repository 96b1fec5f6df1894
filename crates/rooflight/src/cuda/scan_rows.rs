//! Scans along rows, whole or in segments.

use super::access::Access;
use super::bricks::{BrickShape, Bricks, Lie};
use super::kernel::{Grid, kernel};
use super::params::{Param, fields};
use super::prelude::Constant;
use super::rows::{RowShape, Rows};
use super::running::{self, RunningKey};
use super::space::Divisor;
use super::tuning::{BrickCut, Chip, RowTiles, THREADS, Team};
use super::{Cuda, offsets, scan_bricks};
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
    parks: bool,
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
        self.parks.declare("parks", prelude);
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
    "scan_row_bricks",
    struct ScanRowBricksKey {
        runs: RunsKey,
        bricks: BrickShape,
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
        RunsKey { running, reverse: plan.reverse, accesses, resident, parks: false, shape }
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
        let mut runs = self.key(rows.shape(cuda.chip), |origin, operand| rows.access(origin, operand));
        runs.parks = runs.accesses[1..] == [Access::Aligned; 2] && self.tiles.parks(cuda.chip, rows.cut);
        let shared_bytes = if runs.parks { self.tiles.length() * self.plan.x.dtype.size() } else { 0 };
        let grid = Grid { shared_bytes, ..rows.grid()? };
        cuda.with_window(if rows.cut.team == Team::Grid { grid.blocks } else { 0 }, |chains| {
            let params =
                fields! { scan: self.param(), prefetch_distance: self.prefetch_distance(cuda.chip), chains };
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(&ScanRowsKey { runs }, grid, runs.shape.wide, params) }
        })
    }

    unsafe fn in_bricks(&self, cuda: &Cuda, BrickCut { work, rooms, .. }: &BrickCut) -> Result<()> {
        let Self { plan, running, ref rows, .. } = *self;
        let bricks = Bricks { lines: &plan.lines, work, rooms, threads: THREADS, clustered: false };
        let is_staged = |operand| work.staged.iter().any(|staged| staged.operand == operand);
        let runs = self.key(rows.shape(cuda.chip), |_, operand| {
            if is_staged(operand) { Access::Staged } else { Access::Broadcast }
        });
        let (key, origins) = (ScanRowBricksKey { runs, bricks: bricks.shape() }, scan_bricks::origins(plan));
        let params = fields! { bricks: bricks.param(&origins[..running.operands()]), recurrence: running::recurrence(plan) };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, bricks.grid(rooms.bytes), runs.shape.wide, params) }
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

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan, lie: Lie) -> Result<()> {
    let (running, line) = (RunningKey::of(plan), plan.lines.line);
    let tiles = RowTiles::new(running.fold, running.value, running.vector());
    let cut = if plan.segments.is_some() { tiles.whole(1) } else { tiles.cut(line.extent) };
    let scan = RowScan { plan, running, tiles, rows: Rows { outer: &plan.lines.outer, line, cut } };
    let is_short = lie != Lie::Along && cut.team == Team::Lanes;
    let bricks =
        is_short.then(|| BrickCut::of_short_rows(cuda.chip, &scan_bricks::work(plan), cut, false)).flatten();
    // SAFETY: the plan is valid.
    unsafe {
        match (plan.segments, bricks) {
            (None, None) => scan.whole(cuda),
            (None, Some(bricks)) => scan.in_bricks(cuda, &bricks),
            (Some(segments), _) => scan.in_segments(cuda, segments),
        }
    }
}
