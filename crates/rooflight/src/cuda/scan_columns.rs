//! Scans down columns.

use super::Cuda;
use super::access::Access;
use super::columns::{ColumnShape, Columns};
use super::kernel::{Grid, kernel};
use super::panels::{Moves, StripShape, Strips};
use super::params::fields;
use super::running::{self, OrderedFold, RunningKey};
use super::tuning::{ColumnTiles, Footprint, THREADS};
use crate::Result;
use crate::plan::{Factor, Fold, OUT, Running, ScanPlan, X};

kernel!(
    "scan_columns",
    struct ScanColumnsKey {
        running: RunningKey,
        /// Otherwise a column has one factor.
        stages_factors: bool,
        prefetches_factors: bool,
        x_moves: Moves,
        factor_moves: Moves,
        out_moves: Moves,
        shape: StripShape,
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
    unsafe { if is_short { short(cuda, plan) } else { in_pieces(cuda, plan) } }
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

unsafe fn in_pieces(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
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
    let (x_moves, out_moves) = (strips.moves(plan.x, X), strips.moves(plan.out, OUT));
    let key = ScanColumnsKey {
        running,
        stages_factors: factors.is_some(),
        prefetches_factors: factors.is_some() && strips.abuts(ScanPlan::A),
        x_moves,
        factor_moves: factors.map_or(Moves::ONE_BY_ONE, |a| strips.moves(a, ScanPlan::A)),
        // Results that take the place of a flat panel are no better aligned than it is.
        out_moves: if overlays && x_moves.flat && !out_moves.flat { Moves::ONE_BY_ONE } else { out_moves },
        shape: strips.shape(cuda.chip, plan.reverse),
    };
    strips.with_trees(cuda, strips.tiles(), |grid, trees| {
        let params = fields! {
            out: plan.out,
            x: plan.x,
            recurrence: running::recurrence(plan),
            strips: strips.param(running.operands()),
            cuts: strips.cuts(),
            trees,
            prefetch_distance: strips.prefetch_distance(cuda.chip),
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    })
}
