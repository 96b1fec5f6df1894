//! Elementwise expressions.

use std::ops::Range;

use super::job::Job;
use super::launch::Launch;
use super::program::{self, Traversal};
use super::space::{Access, Item, Space, Start, widened};
use super::tuning::{THREADS, vector_of};
use super::variant::Printout;
use crate::plan::{Axis, MapPlan, OUT, Origin, Program, Step};
use crate::{DType, Result};

/// The squares along each side of a workgroup of `map_blocks.wgsl`.
const SIDE: usize = THREADS.isqrt();
/// The elements from which two more dispatches cost less than narrow stores.
const LONG_LINE: usize = 1 << 22;

pub fn run(job: &mut Job<'_>, plan: &MapPlan) -> Result<()> {
    let mut space = program::space(job, Some(plan.out), plan.program, plan.lines.axes_in_order())?;
    let (rank, along) = (space.rank(), plan.lines.line.extent);
    // Squares that are mostly empty gain nothing over the caches.
    let down = plan.transposed_axis().filter(|&axis| plan.lines.outer[axis].extent.min(along) >= 16);
    down.inspect(|&axis| space.axes[axis..rank - 1].rotate_left(1));
    for piece in job.pieces(space, rank)? {
        if down.is_some() { blocks(job, plan.program, &piece) } else { lines(job, plan.program, &piece, 1) }?;
    }
    Ok(())
}

/// Zeroes `count` states.
pub fn clear(job: &mut Job<'_>, states: Start, count: usize) -> Result<()> {
    let mut space = Space::new([], [widened(&Axis { extent: 4 * count, strides: [1] })]);
    space.starts[OUT] = Start { item: Some(Item::Of(DType::U32)), ..states };
    let mut zero = Program::default();
    let slot = zero.push_scalar(0);
    zero.push(Step::Scalar(slot), DType::U32);
    lines(job, &zero, &space, 1)
}

/// Copies the elements of the operand after the output, as they are.
pub fn copy(job: &mut Job<'_>, mut space: Space, dtype: DType) -> Result<()> {
    let (dtype, rank) = (dtype.unsigned(), space.rank());
    space.starts[..2].iter_mut().for_each(|start| start.item = Some(Item::Of(dtype)));
    // Only the space says where the input is.
    let mut load = Program::default();
    load.push_input(Origin::nowhere(dtype));
    job.pieces(space, rank)?.iter().try_for_each(|piece| lines(job, &load, piece, 1))
}

/// A thread of a large map takes up to `deepest` vectors.
pub fn lines(job: &mut Job<'_>, program: &Program, space: &Space, deepest: usize) -> Result<()> {
    let along = space.rank() - 1;
    line_parts(space).try_for_each(|part| match part.len() == space.axes[along].extent {
        true => vectors(job, program, space, deepest),
        false => vectors(job, program, &space.narrowed(along, part), deepest),
    })
}

/// An output with ragged ends is stored a word at a time throughout, so a long line gives its ends dispatches of
/// their own.
pub fn line_parts(space: &Space) -> impl Iterator<Item = Range<usize>> + use<> {
    let (Axis { extent, strides }, out) = (&space.axes[space.rank() - 1], space.starts[OUT]);
    let (mut start, mut end) = (0, *extent);
    if *extent >= LONG_LINE && *extent == space.elements() && strides[OUT] == 1 {
        start = out.at.wrapping_neg() % 16 / out.size();
        end = start + (extent - start) / 16 * 16;
    }
    [0..start, start..end, end..*extent].into_iter().filter(|part| !part.is_empty())
}

fn vectors(job: &mut Job<'_>, program: &Program, space: &Space, deepest: usize) -> Result<()> {
    let along = space.rank() - 1;
    let extent = space.axes[along].extent;
    let vector = vector_of(space.starts[..=program.inputs.len()].iter().map(|start| start.size()), extent);
    let mut launch = Launch::new("map", space, space.rank());
    // Vectors are cut where the output is aligned, which is up to a vector before each line starts.
    let shifted = launch.output("out", vector, along).access == Access::Shifted;
    launch.constant("VECTOR", vector).constant("DEEP", deepest > 1).program(
        program,
        Traversal { shifted, ..Traversal::along(along, vector) },
        Printout::Vectors,
    );
    launch.counts[along] = (extent + if shifted { vector - 1 } else { 0 }).div_ceil(vector);
    let depth = (launch.points() >> 18).clamp(1, deepest);
    let groups = launch.setting("depth", depth as u32).points().div_ceil(THREADS * depth);
    job.push(launch, groups)
}

fn blocks(job: &mut Job<'_>, program: &Program, space: &Space) -> Result<()> {
    let (down, along) = (space.rank() - 2, space.rank() - 1);
    let vector = vector_of(space.starts[..=program.inputs.len()].iter().map(|start| start.size()), 4);
    let mut launch = Launch::new("map_blocks", space, space.rank());
    let out = launch.output("out", vector, along);
    out.access = out.access.unshifted();
    launch.constant("VECTOR", vector).program(
        program,
        Traversal { turned: Some(down), ..Traversal::along(along, vector) },
        Printout::Vectors,
    );
    launch.constant("SIDE", SIDE).counts[down..]
        .iter_mut()
        .for_each(|count| *count = count.div_ceil(SIDE * vector));
    let groups = launch.points();
    job.push(launch, groups)
}
