//! Maps over bricks.

use arrayvec::ArrayVec;

use super::Cuda;
use super::access::Access;
use super::bricks::{BrickShape, Bricks, brickwork, is_full, is_worth_staging};
use super::kernel::kernel;
use super::params::fields;
use super::program::{self, ProgramKey};
use super::space::Divisor;
use super::tuning::{Brickwork, MapCut, THREADS};
use crate::plan::{Lines, MapPlan, OPERANDS, OUT};
use crate::{DType, Result};

kernel!(
    "map_bricks",
    struct BricksKey {
        expression: ProgramKey,
        out: DType,
        wide: bool,
        rank: usize,
        vector: usize,
        bricks: BrickShape,
    }
);

fn work(plan: &MapPlan, lines: &Lines<OPERANDS>) -> Brickwork {
    let operands = plan.operands().enumerate().map(|(operand, origin)| (operand, origin, operand == OUT));
    let suits = |&(operand, _, is_output): &(usize, _, bool)| {
        is_full(lines, operand) && is_worth_staging(lines, operand, is_output)
    };
    brickwork(lines, operands.filter(suits))
}

/// For a plan that boxes can take, unless those are faster. The input that lies in another order is the `leader`.
pub unsafe fn run(cuda: &Cuda, plan: &MapPlan, leader: usize) -> Option<Result<()>> {
    let is_narrow = plan.operands().nth(leader)?.dtype.size() < 4;
    let mut work =
        (is_narrow && cuda.chip.amply_repays_bricks(plan.lines.count())).then(|| work(plan, &plan.lines))?;
    let is_staged = |work: &Brickwork, operand| work.staged.iter().any(|staged| staged.operand == operand);
    if !is_staged(&work, OUT) || !is_staged(&work, leader) {
        return None;
    }
    let MapCut { order, rooms, layers, vector } = MapCut::new(cuda.chip, &mut work, plan.program.bulk());
    let axes = plan.lines.axes();
    let (&line, outer) = order.split_last()?;
    let mut lines = Lines { line: axes[line], ..Lines::default() };
    lines.outer.extend(outer.iter().map(|&axis| axes[axis]));

    let bricks = Bricks { lines: &lines, work: &work, rooms: &rooms, threads: THREADS, clustered: false };
    let access = |_, operand| if is_staged(&work, operand) { Access::Staged } else { Access::Strided };
    let key = BricksKey {
        expression: ProgramKey::new(plan.program, access),
        out: plan.out.dtype,
        wide: cuda.chip.is_wide(lines.outer.count().max(lines.line.extent)),
        rank: outer.len(),
        vector,
        bricks: bricks.shape(),
    };
    let origins: ArrayVec<_, OPERANDS> = plan.operands().collect();
    let params = fields! {
        bricks: bricks.param(&origins[..]),
        scalars: program::scalars(plan.program),
        layers: Divisor(layers),
    };
    // SAFETY: these are the kernel's grid and parameters.
    Some(unsafe { cuda.launch(&key, bricks.grid(rooms.bytes), key.wide, params) })
}
