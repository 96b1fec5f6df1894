//! Scans over bricks.

use super::Cuda;
use super::bricks::{BrickShape, Bricks, Lie, brickwork, is_worth_staging};
use super::kernel::{Grid, kernel};
use super::panels::{StripShape, with_piece_trees};
use super::params::fields;
use super::running::{self, RunningKey};
use super::tuning::{Brickwork, Chip, ScanCut};
use crate::Result;
use crate::plan::{OUT, Origin, ScanPlan, X};

kernel!(
    "scan_bricks",
    struct ScanBricksKey {
        running: RunningKey,
        /// Otherwise a line has one factor.
        stages_factors: bool,
        marches: bool,
        bricks: BrickShape,
        shape: StripShape,
    },
    marching_lines = ScanCut::MARCHING_LINES,
);

/// Out, x and any factors that differ along a line, each with its number and whether it is the output.
fn staged(plan: &ScanPlan) -> impl Iterator<Item = (usize, Origin, bool)> {
    let factors = running::factors(plan).filter(|_| plan.lines.line.strides[ScanPlan::A] != 0);
    [(OUT, plan.out, true), (X, plan.x, false)].into_iter().chain(factors.map(|a| (ScanPlan::A, a, false)))
}

/// They lie `Along` unless bricks could take them.
pub fn lie(chip: Chip, plan: &ScanPlan) -> Lie {
    let lie =
        Lie::of(chip, &plan.lines, staged(plan).map(|(operand, origin, _)| (operand, origin.dtype.size())));
    let suits = |(operand, _, is_output)| is_worth_staging(&plan.lines, operand, is_output);
    if lie != Lie::Along && plan.segments.is_none() && staged(plan).all(suits) { lie } else { Lie::Along }
}

pub fn work(plan: &ScanPlan) -> Brickwork {
    brickwork(&plan.lines, staged(plan))
}

/// By the operands' numbers. The initial states go with the recurrence.
pub fn origins(plan: &ScanPlan) -> [Option<Origin>; 4] {
    [Some(plan.out), Some(plan.x), running::factors(plan), None]
}

/// The plan's rows are in the order in which they are visited.
pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let (running, lines, bytes) = (RunningKey::of(plan), &plan.lines, running::footprint(plan));
    let ScanCut { work, rooms, tiles, marches } = ScanCut::new(cuda.chip, work(plan), bytes);
    let bricks = Bricks { lines, work: &work, rooms: &rooms, threads: tiles.threads, clustered: marches };
    let meeting = if marches { 1 } else { work.pieces() };
    let wide = cuda.chip.is_wide(lines.outer.count().max(lines.line.extent));
    let key = ScanBricksKey {
        running,
        stages_factors: work.staged.len() > 2,
        marches,
        bricks: bricks.shape(),
        shape: StripShape::of_bricks(wide, lines.outer.len(), tiles, meeting, bytes),
    };
    let (grid, origins) = (bricks.grid(rooms.bytes).check()?, origins(plan));
    let grid = Grid { blocks: work.strips() * meeting, cluster: None, ..grid };
    with_piece_trees(cuda, tiles, work.strips(), meeting, bytes, |trees| {
        let params = fields! {
            bricks: bricks.param(&origins[..running.operands()]),
            recurrence: running::recurrence(plan),
            trees,
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, wide, params) }
    })
}
