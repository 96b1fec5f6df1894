//! Scans down columns.

use super::Cuda;
use super::access::Access;
use super::columns::{ColumnShape, Columns};
use super::kernel::{Grid, kernel};
use super::panels::{Moves, StripShape, Strips};
use super::params::fields;
use super::prelude::Constant;
use super::running::{self, OrderedFold, RunningKey};
use super::tuning::{ColumnTiles, Footprint, THREADS};
use crate::Result;
use crate::plan::{Factor, Fold, OUT, Running, ScanPlan, X};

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

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let turned = plan.reverse.then(|| turned(plan));
    let plan = turned.as_ref().unwrap_or(plan);
    let is_short = plan.segments.is_none() && plan.lines.line.extent <= ColumnTiles::SHORT;
    // SAFETY: the plan is valid.
    unsafe { if is_short { short(cuda, plan) } else { in_panels(cuda, plan) } }
}

/// With its rows in the order in which they are visited. Its segments stay as they are.
fn turned(plan: &ScanPlan) -> ScanPlan {
    let mut turned = ScanPlan { lines: plan.lines.clone(), ..*plan };
    let factors = match &mut turned.running {
        Running::Linear { a: Factor::Array(a), .. } => Some((a, ScanPlan::A)),
        _ => None,
    };
    let down = &mut turned.lines.line;
    for (origin, operand) in [(&mut turned.out, OUT), (&mut turned.x, X)].into_iter().chain(factors) {
        *origin = origin.offset((down.extent - 1) as isize * down.strides[operand]);
        down.strides[operand] *= -1;
    }
    turned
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

/// The bytes of a fold's `Step` and of its `Carry`, at most.
fn step_and_sum(running: RunningKey) -> (usize, usize) {
    let (value, is_float) = (running.value.size().max(4), running.value.is_float());
    match running.fold {
        OrderedFold::Linear => (20, 20),
        OrderedFold::LogSumExp => (2 * value, 16),
        OrderedFold::Plain(Fold::Prod) if is_float => (2 * value, 2 * value),
        OrderedFold::Plain(_) => (value, 2 * value),
    }
}

unsafe fn in_panels(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let (running, down) = (RunningKey::of(plan), plan.lines.line);
    let factors = running::factors(plan).filter(|_| down.strides[ScanPlan::A] != 0);
    let (element, (step, sum)) = (plan.x.dtype.size(), step_and_sum(running));
    let overlays = plan.out.dtype.size() == element;
    let staged =
        element + factors.map_or(0, |a| a.dtype.size()) + if overlays { 0 } else { plan.out.dtype.size() };
    let strips = Strips::new(
        cuda.chip,
        &plan.lines.outer,
        down,
        plan.segments,
        Footprint { element, staged, step, sum, writes: true },
    );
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
