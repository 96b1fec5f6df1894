//! Simulations.

use super::job::Job;
use super::launch::Launch;
use super::moments;
use super::space::{Space, Start, widened};
use super::tuning::THREADS;
use super::variant::Printout;
use crate::plan::{
    Axis, CURVE_HEADER, FIRST_UNIFORM, MIXED_GROUP, POINT_BASE, POINT_DIGITS, PathsPlan, Yield,
};
use crate::{Moments, Result};

/// The slots after the output's and the state's.
const SUMS: usize = 2;
const TABLES: usize = 3;
const POINTS: usize = 4;
const PATH: usize = 5;
/// The axes after that of the paths. Times count from the launch's first step.
const TIME_AXIS: usize = 1;
const RESULT_AXIS: usize = 2;
const STATE_AXIS: usize = 3;

pub fn run(job: Job<'_>, plan: &PathsPlan) -> Result<Vec<Moments>> {
    let (model, (out, times)) = (plan.model, plan.yields.out());
    job.refuse_f64(&model.program)?;
    let (results, state) = (model.results.len(), model.init.len());
    // A launch binds only the times that it writes.
    let (first_time, own_times) = if times > 1 { (plan.steps.start, plan.steps.len() + 1) } else { (0, 1) };
    let axes = [
        (plan.count, [times * results, state, 0, 0, 0, 1]),
        (own_times, [results, 0, 0, 0, 0, 0]),
        (results, [1, 0, 0, 0, 0, 0]),
        (state, [0, 1, 0, 0, 0, 0]),
    ];
    let axes =
        axes.map(|(extent, strides)| widened(&Axis { extent, strides: strides.map(usize::cast_signed) }));
    let mut space =
        Space::new([out.map(|out| out.offset((first_time * results) as isize)), plan.carried], axes);
    if let Some(tables) = model.tables() {
        space.starts[TABLES] = Start::from(tables).with_entries(model.table_bytes / tables.dtype.size(), 1);
    }
    if let Some(points) = plan.points {
        let words = plan.steps.len() * model.draws() * POINT_DIGITS * POINT_BASE;
        space.starts[POINTS] = Start::from(points).with_entries(words, 1);
    }

    let mut all = vec![Moments::default(); results];
    for mut piece in job.pieces(space, 1)? {
        let (mut job, groups) = (job.another(), piece.axes[0].extent.div_ceil(THREADS));
        if plan.yields != Yield::Moments {
            push(&mut job, plan, &piece, groups)?;
            job.commit()?;
            continue;
        }
        moments::add_sums(&mut job, &mut piece, SUMS, groups * results)?;
        push(&mut job, plan, &piece, groups)?;
        all.iter_mut()
            .zip(moments::read(job, &piece, SUMS, results)?)
            .for_each(|(all, part)| *all = all.merge(&part));
    }
    Ok(all)
}

fn push(job: &mut Job<'_>, plan: &PathsPlan, space: &Space, groups: usize) -> Result<()> {
    let (model, mut launch) = (plan.model, Launch::new("paths", space, 1));
    launch.output("out", 1, RESULT_AXIS);
    launch.output("carried", 1, STATE_AXIS);
    launch.output("sums", 1, space.rank() - 1);
    launch.input("tables", 1, 0);
    launch.input("points", 1, 0);
    let parts =
        [("first_state", &model.init[..]), ("next_state", &model.step), ("results_of", &model.results)];
    let parts = parts.map(|(name, results)| (name, results.iter().copied().collect()));
    launch.list(&model.program, model.inputs(), Printout::Functions(parts.into()));
    // Where a step's draws start within a block, they may reach into one more.
    let blocks = |draws: usize| match draws * plan.steps_at_once() {
        wanted if wanted % 4 == 0 => wanted / 4,
        wanted => (wanted + 3 - (wanted + 1) % 2).div_ceil(4),
    };
    let counts = [
        ("STATE_SIZE", model.init.len()),
        ("RESULTS", model.results.len()),
        ("NORMALS", model.normals),
        ("UNIFORMS", model.uniforms),
        ("MIXED", model.mixed.len()),
        ("MIXED_GROUPS", model.mixed_pitch() / MIXED_GROUP),
        ("STEPS_AT_ONCE", plan.steps_at_once()),
        ("NORMAL_BLOCKS", blocks(model.normals)),
        ("UNIFORM_BLOCKS", blocks(model.uniforms)),
        ("CURVE_HEADER", CURVE_HEADER),
        ("POINT_DIGITS", POINT_DIGITS),
        ("POINT_BASE", POINT_BASE),
        ("HELD", 1),
        ("TIME_AXIS", TIME_AXIS),
        ("RESULT_AXIS", RESULT_AXIS),
        ("STATE_AXIS", STATE_AXIS),
        ("SUM_CELLS", moments::CELLS),
        ("FIRST_UNIFORM_BLOCKS", ((FIRST_UNIFORM / 4) >> 32) as usize),
    ];
    counts.into_iter().for_each(|(name, count)| _ = launch.constant(name, count));
    // Sobol points are counted within the launch.
    let first = if plan.points.is_some() { 0 } else { plan.first } + space.starts[PATH].at as u64;
    launch.constant("HAS_STARTS", model.has_starts).constant("SOBOL", plan.points.is_some());
    launch.constant("YIELDS_VALUES", matches!(plan.yields, Yield::Values(_)));
    launch.constant("YIELDS_TRAJECTORIES", matches!(plan.yields, Yield::Trajectories { .. }));
    launch.constant("YIELDS_MOMENTS", plan.yields == Yield::Moments);
    launch.setting("seed", plan.seed).setting("first", first);
    launch.setting("start", plan.steps.start as u32).setting("end", plan.steps.end as u32);
    job.push(launch, groups)
}
