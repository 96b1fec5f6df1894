//! Scans.

use super::bricks::Lie;
use super::{Cuda, scan_bricks, scan_columns, scan_rows};
use crate::Result;
use crate::plan::{Factor, OUT, Running, ScanPlan, Walk, X};

pub unsafe fn run(cuda: &Cuda, plan: &ScanPlan) -> Result<()> {
    let lie = scan_bricks::lie(cuda.chip, plan);
    let keeps_bits = plan.is_last_axis && plan.lines.line.strides[X] == 1;
    let in_bricks = lie == Lie::Across && !keeps_bits && !scan_columns::suits(cuda.chip, plan);
    if !in_bricks && plan.lines.walk() == Walk::Rows {
        // SAFETY: the plan is valid.
        return unsafe { scan_rows::run(cuda, plan, lie) };
    }
    let turned = plan.reverse.then(|| turned(plan));
    let plan = turned.as_ref().unwrap_or(plan);
    // SAFETY: the plan is valid, and has been turned.
    unsafe { if in_bricks { scan_bricks::run(cuda, plan) } else { scan_columns::run(cuda, plan) } }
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
