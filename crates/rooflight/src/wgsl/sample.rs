//! Sampling.

use super::job::Job;
use super::launch::Launch;
use super::space::{SLOTS, Space, Start, widened};
use super::tuning::{SampleCut, THREADS, vector_of};
use crate::Result;
use crate::plan::{
    Axis, FIRST_HEAT_BLOCK, FULL_WEIGHT, HEAT, LEAST_TEMPERATURE, OUT, SamplePlan, Setting, X,
};

/// The states that hold a row's `Search`.
const SEARCH_CELLS: usize = 5;
/// The turns that it takes to descend through 32 bits.
const DESCENT: usize = 32 / THREADS.ilog2() as usize;

pub fn run(job: &mut Job<'_>, plan: &SamplePlan) -> Result<()> {
    let origins = [Some(plan.out), Some(plan.x)].into_iter().chain(plan.settings.map(Setting::origin));
    let mut space = Space::new(origins, plan.lines.axes().iter().map(widened));
    let (outer, length) = (plan.lines.outer.len(), plan.lines.line.extent);
    space.axes[outer] = widened(&Axis { extent: length, strides: [0, plan.lines.line.strides[X]] });
    let most_rows = job.abilities.binding_bytes / (16 * SEARCH_CELLS);
    let pieces = job.pieces_of_at_most(most_rows.saturating_mul(length), space, outer)?;
    pieces.iter().try_for_each(|piece| Sampling::new(job, plan, piece).sample(job))
}

struct Sampling<'a> {
    plan: &'a SamplePlan,
    space: &'a Space,
    cut: SampleCut,
    /// The states that a row has in each box: its search and then, if there are several slices, each one's bins.
    cells: usize,
}

impl<'a> Sampling<'a> {
    fn new(job: &Job<'_>, plan: &'a SamplePlan, space: &'a Space) -> Self {
        let length = plan.lines.line.extent;
        let cut = SampleCut::new(job.abilities, space.elements() / length, length);
        Self { plan, space, cut, cells: SEARCH_CELLS + if cut.slices > 1 { cut.slices * THREADS } else { 0 } }
    }

    fn sample(&self, job: &mut Job<'_>) -> Result<()> {
        let (length, sliced) = (self.plan.lines.line.extent, self.cut.slices > 1);
        let states = self.space.elements() / length * self.cells;
        let mut boxes = [job.scratch(states)?, if sliced { job.scratch(states)? } else { Start::default() }];
        self.start(job, boxes[0])?;

        let [_, top_p, _, top_k, ..] = self.plan.settings;
        let cuts = [top_k != Setting::Given(0), top_p != Setting::Given(1f32.to_bits().into())];
        // The first turn finds the top, one runs the race, and the last only reads the bins of the one before.
        let turns = if sliced { 3 + DESCENT * cuts.into_iter().filter(|&cuts| cuts).count() } else { 1 };
        for turn in 0..turns {
            self.search(job, boxes, turn)?;
            boxes.reverse();
        }
        Ok(())
    }

    /// The operands in these slots and then the boxes, with an axis through a row's cells before the row's own.
    fn with_boxes(&self, slots: impl Iterator<Item = usize> + Clone, boxes: &[Start]) -> Space {
        let (mut space, first_box) = (Space::new([], []), slots.clone().count());
        let starts = slots.clone().map(|slot| self.space.starts[slot]).chain(boxes.iter().copied());
        space.starts.iter_mut().zip(starts).for_each(|(own, start)| *own = start);
        let (outer, mut box_stride) = (self.space.rank() - 1, 0);
        let mut axes = self.space.axes.clone();
        axes.insert(outer, Axis { extent: self.cells, strides: [0; SLOTS] });
        for (number, axis) in axes.iter_mut().enumerate().rev() {
            let strides = std::mem::take(&mut axis.strides);
            axis.strides.iter_mut().zip(slots.clone()).for_each(|(own, slot)| *own = strides[slot]);
            axis.strides[first_box..][..boxes.len()].fill(box_stride);
            box_stride = if number > outer { 1 } else { box_stride * axis.extent as isize };
        }
        Space { axes, uncounted: Some(outer), ..space }
    }

    fn launch<'b>(&self, shader: &'static str, space: &'b Space, walked: usize) -> Launch<'b> {
        let mut launch = Launch::new(shader, space, walked);
        launch.constant("SEARCH_CELLS", SEARCH_CELLS).constant("FULL_WEIGHT", FULL_WEIGHT as usize);
        launch
    }

    /// Turns each row's settings into its search.
    fn start(&self, job: &mut Job<'_>, outbox: Start) -> Result<()> {
        let mut space = self.with_boxes(SamplePlan::FIRST_SETTING..=SamplePlan::STREAM, &[outbox]);
        let along = space.rank() - 1;
        space.axes[along].extent = 1;
        let (mut launch, stream) =
            (self.launch("sample_rules", &space, along - 1), SamplePlan::SETTINGS.len());
        let first_stream = space.starts[stream].at;
        launch.counted_from.push((stream, first_stream));
        for name in SamplePlan::SETTINGS.into_iter().chain(["stream"]) {
            launch.input(name, 1, along);
        }
        launch.output("outbox", 1, along);
        launch.constant("LEAST_TEMPERATURE", LEAST_TEMPERATURE.to_bits() as usize);
        for (name, setting) in SamplePlan::SETTINGS.into_iter().zip(self.plan.settings) {
            launch.setting(name, setting.given());
        }
        launch.setting("first_stream", first_stream as u64);
        let groups = launch.points().div_ceil(THREADS);
        job.push(launch, groups)
    }

    fn search(&self, job: &mut Job<'_>, boxes: [Start; 2], turn: usize) -> Result<()> {
        let space = self.with_boxes([OUT, X].into_iter(), &boxes);
        let (along, slices) = (space.rank() - 1, self.cut.slices);
        let vector = vector_of([self.plan.x.dtype.size()], space.axes[along].extent);
        let mut launch = self.launch("sample", &space, along);
        launch.counts[along - 1] = slices;
        launch.output("out", 1, along);
        launch.input("x", vector, along);
        launch.input("inbox", 1, along);
        launch.output("outbox", 1, along);
        launch.constant("VECTOR", vector).constant("DEPTH", self.cut.depth).constant("SLICED", slices > 1);
        launch.constant("HEAT", HEAT).constant("HEAT_VECTORS", HEAT / vector);
        launch
            .constant("FIRST_HEAT_BLOCK", FIRST_HEAT_BLOCK as usize)
            .constant("REPLICAS", SampleCut::REPLICAS)
            .setting("slice_length", self.cut.slice_length as u32)
            .setting("turn", turn as u32);
        let groups = launch.points();
        job.push(launch, groups)
    }
}
