//! Scans down columns.

use super::Cuda;
use super::access::{Access, strides};
use super::columns::{ColumnShape, Columns};
use super::kernel::{Grid, kernel};
use super::panels::{Moves, StripShape, Strips};
use super::params::fields;
use super::prelude::Constant;
use super::running::{self, OrderedFold, RunningKey};
use super::tuning::{Chip, ColumnTiles, Matrix, THREADS, VECTOR_BYTES};
use crate::Result;
use crate::plan::{OUT, Running, ScanPlan, X};

/// The constants that `scan_panels.cuh` needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PanelsKey {
    running: RunningKey,
    /// Otherwise a column has one factor.
    stages_factors: bool,
    /// Of out, x and the factors.
    moves: [Moves; 3],
    shape: StripShape,
}

impl Constant for PanelsKey {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.running.declare("running", prelude);
        self.stages_factors.declare("stages_factors", prelude);
        for (name, moves) in ["out", "x", "factor"].into_iter().zip(self.moves) {
            moves.declare(name, prelude);
        }
        self.shape.declare("shape", prelude);
    }
}

kernel!(
    "scan_columns",
    struct ScanColumnsKey {
        panels: PanelsKey,
        prefetches_factors: bool,
        prefetches_nodes: bool,
    }
);

kernel!(
    "scan_marching",
    struct ScanMarchingKey {
        panels: PanelsKey,
        sets: usize,
    }
);

kernel!(
    "scan_short_columns",
    struct ScanShortColumnsKey {
        running: RunningKey,
        x_access: Access,
        factor_access: Access,
        out_access: Access,
        shape: ColumnShape,
    }
);

/// The plan's rows are in the order in which they are visited.
pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let is_short = plan.segments.is_none() && plan.lines.line.extent <= ColumnTiles::SHORT;
    // SAFETY: the plan is valid.
    unsafe { if is_short { short(cuda, plan) } else { in_panels(cuda, plan) } }
}

/// Whether the kernels here are faster than bricks. They need x and the results to lie in columns alike.
pub fn suits(chip: Chip, plan: &ScanPlan) -> bool {
    let (down, Some((across, outer))) = (plan.lines.line, plan.lines.outer.split_last()) else {
        return false;
    };
    let is_plain = matches!(plan.running, Running::Fold(_));
    [(OUT, plan.out), (X, plan.x)].into_iter().all(|(operand, origin)| {
        let (size, pitch) = (origin.dtype.size(), down.strides[operand]);
        let access = Access::of(origin, VECTOR_BYTES / size, 1, strides(outer, operand).chain([pitch]));
        let matrix = Matrix {
            height: down.extent,
            width: across.extent,
            size,
            is_aligned: access == Access::Aligned,
            abuts: pitch.unsigned_abs() == across.extent,
        };
        across.strides[operand] == 1 && matrix.suits_panels(chip, plan.lines.count(), is_plain)
    })
}

unsafe fn short(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let (running, down) = (RunningKey::of(plan), plan.lines.line);
    let columns =
        Columns::new(&plan.lines.outer, down.extent, running.vector().min(ColumnTiles::SHORT_VECTOR));
    let access = |origin, operand: usize| columns.access(origin, operand, [down.strides[operand]]);
    let key = ScanShortColumnsKey {
        running,
        x_access: access(plan.x, X),
        factor_access: running::factors(plan).map_or(Access::Broadcast, |a| access(a, ScanPlan::A)),
        out_access: access(plan.out, OUT).unshifted(),
        shape: columns
            .shape(cuda.chip, ColumnTiles::SHORT_DEPTH / (1 + usize::from(running::factors(plan).is_some()))),
    };
    let params = fields! {
        out: plan.out,
        x: plan.x,
        recurrence: running::recurrence(plan),
        across: columns.across(running.operands()),
        height: down.extent,
        down: &down.strides[..running.operands()],
    };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, Grid::of(columns.vectors().div_ceil(THREADS)), key.shape.wide, params) }
}

unsafe fn in_panels(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let (running, down) = (RunningKey::of(plan), plan.lines.line);
    let factors = running::factors(plan).filter(|_| down.strides[ScanPlan::A] != 0);
    let overlays = plan.out.dtype.size() == plan.x.dtype.size();
    let strips = Strips::new(cuda.chip, &plan.lines.outer, down, plan.segments, running::footprint(plan));
    // Any other fold drifts in a serial loop, or has steps so small that looking back costs little.
    let marching = strips.marching().filter(|_| running.fold == OrderedFold::Linear);
    let strips = marching.unwrap_or(strips);

    let (x_moves, out_moves) = (strips.moves(plan.x, X), strips.moves(plan.out, OUT));
    let moves = [
        // Results that take the place of a flat panel are no better aligned than it is.
        if overlays && x_moves.flat && !out_moves.flat { Moves::ONE_BY_ONE } else { out_moves },
        x_moves,
        factors.map_or(Moves::ONE_BY_ONE, |a| strips.moves(a, ScanPlan::A)),
    ];
    let shape = strips.shape(cuda.chip, plan.reverse);
    let panels = PanelsKey { running, stages_factors: factors.is_some(), moves, shape };
    let scan = fields! {
        out: plan.out,
        x: plan.x,
        recurrence: running::recurrence(plan),
        strips: strips.param(running.operands()),
    };
    if let Some(sets) = strips.cut.sets {
        let (key, params) = (ScanMarchingKey { panels, sets }, fields! { scan, height: down.extent });
        // SAFETY: these are the kernel's grid and parameters.
        return unsafe { cuda.launch(&key, strips.marching_grid(), shape.wide, params) };
    }
    let key = ScanColumnsKey {
        panels,
        prefetches_factors: factors.is_some() && strips.abuts(ScanPlan::A),
        prefetches_nodes: strips.cut.polls_early(),
    };
    strips.with_trees(cuda, strips.tiles(), |grid, trees| {
        let params = fields! {
            scan,
            cuts: strips.cuts(),
            trees,
            prefetch_distance: strips.prefetch_distance(cuda.chip),
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, shape.wide, params) }
    })
}
