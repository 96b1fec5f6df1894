//! Random fills, which are maps of one draw.

use super::job::Job;
use super::{map, program};
use crate::Result;
use crate::plan::{Distribution, Program, RandomInput, RandomPlan};

/// The vectors over which a thread of a large fill spreads the cost of the round keys.
const DEPTH: usize = 8;

pub fn run(job: &mut Job<'_>, plan: &RandomPlan) -> Result<()> {
    let mut fill = Program::default();
    // The store rounds a normal to a half, so the draw need not.
    let dtype = if plan.draw.distribution == Distribution::Normal {
        plan.draw.dtype.compute()
    } else {
        plan.draw.dtype
    };
    fill.push_draw(RandomInput { dtype, ..plan.draw });
    let space = program::space(job, Some(plan.out), &fill, plan.lines.axes_in_order())?;
    let rank = space.rank();
    job.pieces(space, rank)?.iter().try_for_each(|piece| map::lines(job, &fill, piece, DEPTH))
}
