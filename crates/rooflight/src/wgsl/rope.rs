//! Rotary embedding.

use super::job::Job;
use super::launch::Launch;
use super::map;
use super::space::{SLOTS, Space, widened};
use super::tuning::{THREADS, vector_of};
use crate::Result;
use crate::plan::{Axis, OUT, RopePlan, X};

/// The heads that share one read of the tables.
const HEADS: usize = 2;

pub fn run(job: &mut Job<'_>, plans: &[RopePlan]) -> Result<()> {
    plans.iter().filter(|plan| plan.pairs > 0).try_for_each(|plan| rotate(job, plan))?;
    plans.iter().try_for_each(|plan| pass_through(job, plan))
}

fn pass_through(job: &mut Job<'_>, plan: &RopePlan) -> Result<()> {
    // In place, the features that pass through are already there.
    let (rotated, line) = (2 * plan.pairs, plan.lines.line);
    if plan.out == plan.x || rotated == line.extent {
        return Ok(());
    }
    let rest =
        |origin: crate::plan::Origin, slot: usize| Some(origin.offset(rotated as isize * line.strides[slot]));
    let axes = plan.lines.outer.iter().copied().chain([Axis { extent: line.extent - rotated, ..line }]);
    let axes =
        axes.map(|Axis { extent, strides }| widened(&Axis { extent, strides: [strides[OUT], strides[X]] }));
    map::copy(job, Space::new([rest(plan.out, OUT), rest(plan.x, X)], axes), plan.x.dtype)
}

fn rotate(job: &mut Job<'_>, plan: &RopePlan) -> Result<()> {
    let (line, pairs) = (plan.lines.line, plan.pairs);
    let vector = vector_of([plan.x.dtype.size()], 1 << pairs.trailing_zeros());
    let origins = [plan.out, plan.x, plan.cos, plan.sin].map(Some);
    let positions = plan.positions.map(|positions| positions.origin);
    let mut space = Space::new(origins.into_iter().chain([positions]), plan.lines.outer.iter().map(widened));

    let [out, x, cos, sin, _] = line.strides;
    // Steps of so many features, and so many entries of the tables.
    let steps = |extent, features: usize, entries: usize| {
        let (features, entries) =
            (features as isize, if plan.per_feature { features } else { entries } as isize);
        widened(&Axis { extent, strides: [out * features, x * features, cos * entries, sin * entries] })
    };
    // Neighbouring threads take neighbouring vectors, or each store would fill half a sector.
    let in_vectors = plan.interleaved && vector > 1;
    let entries = if in_vectors && !plan.per_feature { vector / 2 } else { vector };
    let ([along, between], apart) = match plan.interleaved {
        true if in_vectors => ([vector, pairs], pairs / 2),
        true => ([2, 1], 0),
        false => ([vector, pairs], 0),
    };
    space.axes.push(steps(pairs / vector, along, entries));
    let walked = space.rank();
    space.axes.extend([
        Axis { extent: 1, strides: [0; SLOTS] },
        steps(2, between, apart),
        widened(&Axis { extent: entries, strides: [0, 0, cos, sin] }),
        widened(&Axis { extent: vector, strides: [out, x] }),
    ]);
    space.uncounted = Some(walked + 2);
    let (rows, row_strides) = plan.positions.map_or((1, [0; 2]), |known| (known.rows, known.row_strides));
    for (table, stride) in space.starts[RopePlan::COS..=RopePlan::SIN].iter_mut().zip(row_strides) {
        *table = if rows == 0 { Default::default() } else { table.with_entries(rows, stride) };
    }

    for mut piece in job.pieces(space, walked)? {
        let depth = group_heads(&mut piece, walked);
        let (mut launch, within) = (Launch::new("rope", &piece, walked), piece.rank() - 1);
        let out = launch.output("out", vector, within);
        out.access = out.access.unshifted();
        launch.input("x", vector, within);
        launch.input("cosines", entries, within - 1);
        launch.input("sines", entries, within - 1);
        launch.input("positions", 1, within);
        launch.constant("VECTOR", vector).constant("DEPTH", depth).constant("INTERLEAVED", in_vectors);
        launch.constant("INVERSE", plan.inverse).constant("PER_FEATURE", plan.per_feature);
        launch.setting("table_rows", rows.min(u32::MAX as usize) as u32);
        let groups = launch.points().div_ceil(THREADS);
        job.push(launch, groups)?;
    }
    Ok(())
}

/// Moves a few neighbouring heads from a walked axis to the one after those, and returns how many.
fn group_heads(space: &mut Space, walked: usize) -> usize {
    let shares_tables = |axis: &&mut Axis<SLOTS>| {
        axis.strides[RopePlan::COS..=RopePlan::POSITION] == [0; 3] && axis.extent.is_multiple_of(HEADS)
    };
    if let Some(axis) = space.axes[..walked].iter_mut().rfind(shares_tables) {
        let heads = Axis { extent: HEADS, ..*axis };
        *axis =
            Axis { extent: axis.extent / HEADS, strides: axis.strides.map(|stride| stride * HEADS as isize) };
        space.axes[walked] = heads;
    }
    space.axes[walked].extent
}
