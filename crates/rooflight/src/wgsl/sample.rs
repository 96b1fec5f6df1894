//! Sampling.

use super::job::Job;
use super::launch::Launch;
use super::space::{Item, SLOTS, Space, widened};
use super::tuning::{BINS_PER_THREAD, THREADS, vector_of};
use crate::plan::{
    Axis, FIRST_HEAT_BLOCK, FULL_WEIGHT, HEAT, LEAST_TEMPERATURE, OUT, SamplePlan, Setting, X,
};
use crate::{DType, Result};

/// The slots of scratch, after the plan's own.
const RULES: usize = SamplePlan::STREAM + 1;
const PEAKS: usize = RULES + 1;
const MASSES: usize = PEAKS + 1;

/// The states that hold a row's `Rules`.
const RULE_CELLS: usize = 3;
/// The most peaks that a thread loads at once. Each takes a bit of a word.
const PEAK_LOADS: usize = 32;

pub fn run(job: &mut Job<'_>, plan: &SamplePlan) -> Result<()> {
    let origins = [Some(plan.out), Some(plan.x)].into_iter().chain(plan.settings.map(Setting::origin));
    let mut space = Space::new(origins, plan.lines.axes().iter().map(widened));
    let (outer, length) = (plan.lines.outer.len(), plan.lines.line.extent);
    space.axes[outer] = widened(&Axis { extent: length, strides: [0, plan.lines.line.strides[X]] });
    let scratch_per_row = (RULE_CELLS * Item::State.size()).max(heats_of(plan) * size_of::<u32>());
    let most_rows = (job.abilities.binding_bytes / scratch_per_row).max(1);
    for mut piece in job.pieces_of_at_most(most_rows.saturating_mul(length), space, outer)? {
        job.add_row_scratch(&mut piece, RULES, Item::State, RULE_CELLS)?;
        job.add_row_scratch(&mut piece, PEAKS, Item::Of(DType::U32), heats_of(plan))?;
        if may_weigh_all(plan) {
            job.add_row_scratch(&mut piece, MASSES, Item::Of(DType::F32), heats_of(plan))?;
        }
        read_settings(job, plan, &piece)?;
        find_peaks(job, plan, &piece)?;
        draw(job, plan, &piece)?;
    }
    Ok(())
}

/// They come in pairs, which share a block of random words.
fn heats_of(plan: &SamplePlan) -> usize {
    plan.lines.line.extent.div_ceil(HEAT).next_multiple_of(2)
}

/// Whether some row may have a top-p and no top-k.
fn may_weigh_all(plan: &SamplePlan) -> bool {
    let [_, top_p, _, top_k, ..] = plan.settings;
    top_p != Setting::Given(1f32.to_bits().into())
        && !(1..plan.lines.line.extent as u64).contains(&top_k.given())
}

/// With only the operands in these slots, in this order.
fn picked(space: &Space, slots: impl IntoIterator<Item = usize>) -> Space {
    let axes = space.axes.iter().map(|axis| Axis { extent: axis.extent, strides: [0; SLOTS] });
    let mut own = Space::new([], axes);
    for (to, from) in slots.into_iter().enumerate() {
        own.starts[to] = space.starts[from];
        own.axes.iter_mut().zip(&space.axes).for_each(|(own, axis)| own.strides[to] = axis.strides[from]);
    }
    own
}

fn launch<'a>(shader: &'static str, space: &'a Space, walked: usize) -> Launch<'a> {
    let mut launch = Launch::new(shader, space, walked);
    launch.constant("RULE_CELLS", RULE_CELLS).constant("FULL_WEIGHT", FULL_WEIGHT as usize);
    launch
}

fn read_settings(job: &mut Job<'_>, plan: &SamplePlan, space: &Space) -> Result<()> {
    let mut space = picked(space, [RULES].into_iter().chain(SamplePlan::FIRST_SETTING..=SamplePlan::STREAM));
    let (along, stream) = (space.rank() - 1, 1 + SamplePlan::SETTINGS.len());
    space.axes[along].extent = 1;
    let (mut launch, first_stream) = (launch("sample_settings", &space, along), space.starts[stream].at);
    launch.counted_from.push((stream, first_stream));
    launch.output("cells", 1, along);
    for name in SamplePlan::SETTINGS.into_iter().chain(["stream"]) {
        launch.input(name, 1, along);
    }
    launch.constant("LEAST_TEMPERATURE", LEAST_TEMPERATURE.to_bits() as usize);
    for (name, setting) in SamplePlan::SETTINGS.into_iter().zip(plan.settings) {
        launch.setting(name, setting.given());
    }
    launch.setting("first_stream", first_stream as u64);
    let groups = launch.points().div_ceil(THREADS);
    job.push(launch, groups)
}

/// Declares what `sample_logits.wgsl` needs, with x and the rules as the next operands.
fn declare_logits(launch: &mut Launch<'_>, plan: &SamplePlan) {
    let (along, vector) = (launch.space.rank() - 1, vector_of([plan.x.dtype.size()], plan.lines.line.extent));
    launch.input("x", vector, along);
    launch.input("cells", 1, along);
    launch.constant("HEAT", HEAT).constant("HEAT_VECTORS", HEAT / vector);
}

fn find_peaks(job: &mut Job<'_>, plan: &SamplePlan, space: &Space) -> Result<()> {
    let space = picked(space, [PEAKS, X, RULES, MASSES]);
    let along = space.rank() - 1;
    let mut launch = launch("sample_peaks", &space, along + 1);
    launch.counts[along] = heats_of(plan);
    launch.output("peaks", 1, along);
    declare_logits(&mut launch, plan);
    launch.output("masses", 1, along);
    let groups = launch.points().div_ceil(THREADS);
    job.push(launch, groups)
}

fn draw(job: &mut Job<'_>, plan: &SamplePlan, space: &Space) -> Result<()> {
    let space = picked(space, [OUT, X, RULES, PEAKS, MASSES]);
    let (along, heats) = (space.rank() - 1, heats_of(plan));
    let mut launch = launch("sample", &space, along);
    launch.output("out", 1, along);
    declare_logits(&mut launch, plan);
    launch.input("peaks", 1, along);
    launch.input("masses", 1, along);
    launch.constant(
        "LOADS",
        [2, PEAK_LOADS / 4].into_iter().find(|loads| heats <= loads * THREADS).unwrap_or(PEAK_LOADS),
    );
    launch
        .constant("FIRST_HEAT_BLOCK", FIRST_HEAT_BLOCK as usize)
        .constant("BINS_PER_THREAD", BINS_PER_THREAD);
    launch.setting("heats", heats as u32);
    let groups = launch.points();
    job.push(launch, groups)
}
