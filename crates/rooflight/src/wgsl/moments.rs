//! Moments, of an expression and for any kernel that uses `powers.wgsl`.

use super::job::Job;
use super::launch::Launch;
use super::program::{self, Traversal};
use super::space::{SLOTS, Space};
use super::tuning::{THREADS, vector_of};
use super::variant::Printout;
use crate::plan::{Axis, MapPlan, OUT};
use crate::{Moments, Result};

/// The states that a workgroup leaves for each series of values.
pub const CELLS: usize = 2;
/// The values that a thread holds, of a small program.
const HELD: usize = 16;

pub fn run(job: Job<'_>, plan: &MapPlan) -> Result<Moments> {
    let mut space = program::space(&job, None, plan.program, plan.lines.axes_in_order())?;
    space.axes.iter_mut().for_each(|axis| axis.strides[OUT] = 0);
    // The sums of a piece's workgroups fill a small part of a binding, and are read before the next piece starts.
    let (rank, most) = (space.rank(), (job.abilities.binding_bytes / 2).min(1 << 26));
    let pieces = job.pieces_of_at_most(most, space, rank)?;
    pieces.into_iter().map(|piece| of_piece(job.another(), plan, piece)).sum()
}

fn of_piece(mut job: Job<'_>, plan: &MapPlan, mut space: Space) -> Result<Moments> {
    let along = space.rank() - 1;
    let extent = space.axes[along].extent;
    let vector = vector_of([program::widest(plan.program)], extent);
    let depth = (HELD / vector / plan.program.bulk()).max(1);
    let groups = (space.elements() / extent * extent.div_ceil(vector)).div_ceil(THREADS * depth);
    add_sums(&mut job, &mut space, OUT, groups)?;
    let mut launch = Launch::new("moments", &space, along + 1);
    launch.counts[along] = extent.div_ceil(vector);
    launch.output("sums", 1, along + 1);
    launch.constant("VECTOR", vector).constant("DEPTH", depth).constant("HELD", depth * vector);
    launch.constant("SUM_CELLS", CELLS).program(
        plan.program,
        Traversal::along(along, vector),
        Printout::Vectors,
    );
    job.push(launch, groups)?;
    Ok(read(job, &space, OUT, 1)?[0])
}

/// Makes `slot` the room for so many workgroups' sums, along a new last axis.
pub fn add_sums(job: &mut Job<'_>, space: &mut Space, slot: usize, count: usize) -> Result<()> {
    let mut cells = Axis { extent: CELLS * count, strides: [0; SLOTS] };
    (cells.strides[slot], space.starts[slot]) = (1, job.scratch(cells.extent)?);
    space.uncounted = Some(space.rank());
    space.axes.push(cells);
    Ok(())
}

/// Runs the job, and merges the sums of each series in the order of the workgroups.
pub fn read(job: Job<'_>, space: &Space, slot: usize, series: usize) -> Result<Vec<Moments>> {
    let cells = job.commit_and_read(space.starts[slot], space.axes[space.rank() - 1].extent)?;
    let moments = |&[[centre, exponent, count, _], sums]: &[[u32; 4]; CELLS]| {
        let unit = 2f64.powi(exponent.cast_signed());
        let sums =
            std::array::from_fn(|power| f64::from(f32::from_bits(sums[power])) * unit.powi(power as i32 + 1));
        Moments::about(f32::from_bits(centre).into(), count.into(), sums)
    };
    Ok((0..series).map(|own| cells.as_chunks().0[own..].iter().step_by(series).map(moments).sum()).collect())
}
