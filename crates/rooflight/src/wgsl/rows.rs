//! Row programs, which softmax and the norms are too.

use super::bands::Bands;
use super::job::Job;
use super::launch::Launch;
use super::lines::SlicedLines;
use super::listing::fold_of;
use super::map;
use super::program;
use super::reduce::LineFolder;
use super::space::{Item, Space};
use super::staging::{OUTPUT_NAMES, Portion, Staging, statistics};
use super::tuning::Workload;
use super::variant::Printout;
use crate::plan::{Measure, NodeId, OUT, Per, RowsPlan, Source, Stages, Step, Walk, X};
use crate::{DType, Result};

/// The most inputs that are loaded ahead of their stage.
const MOST_EARLY: usize = 2;

pub fn run(job: &mut Job<'_>, plan: &RowsPlan) -> Result<()> {
    let rows = RowProgram::new(plan);
    let mut space =
        program::space(job, Some(plan.outputs[0].origin), plan.program, plan.lines.axes_in_order())?;
    for (output, own) in plan.outputs.iter().enumerate() {
        space.starts[plan.operand_of(output)] = own.origin.into();
        space.written.insert(plan.operand_of(output));
    }
    let outer = plan.lines.outer.len();
    if let Workload::Elementwise { .. } = rows.workload {
        for piece in job.pieces(space, outer + 1)? {
            for part in map::line_parts(&piece) {
                rows.piece(job, rows.cut(piece.narrowed(outer, part)), None)?;
            }
        }
        return Ok(());
    }

    // A piece's scratch must fit a binding too.
    let (length, cut) =
        (plan.lines.line.extent, SlicedLines::cut_of(&space, outer, rows.walk, rows.workload));
    let mut bands = Bands::of(plan, cut);
    let states = if cut.slices > 1 { rows.stages.statistics * cut.slices } else { 0 };
    let bytes_per_row = (states * Item::State.size()).max(bands.as_ref().map_or(1, Bands::bytes_per_row));
    let most = (job.abilities.binding_bytes / bytes_per_row).max(1).saturating_mul(length);
    let pieces = job.pieces_of_at_most(most, space, outer)?;
    bands.iter_mut().try_for_each(|bands| bands.expect_pieces(job, pieces.len()))?;
    for (number, piece) in pieces.into_iter().enumerate() {
        let mut lines = rows.cut(piece);
        bands.iter_mut().try_for_each(|bands| bands.redirect(job, &mut lines))?;
        rows.piece(job, lines, bands.as_ref())?;
        bands.iter().try_for_each(|bands| bands.sum_piece(job, number))?;
    }
    bands.iter().try_for_each(|bands| bands.sum_pieces(job))
}

struct RowProgram<'a> {
    plan: &'a RowsPlan<'a>,
    stages: Stages,
    walk: Walk,
    workload: Workload,
}

impl<'a> RowProgram<'a> {
    fn new(plan: &'a RowsPlan<'a>) -> Self {
        let stages = Stages::of(plan);
        let workload = workload_of(plan, &stages);
        // Causal rows differ in what they show, so they never share a vector.
        let needs_rows = plan.visible.is_some()
            || stages.count == 1
            || plan.outputs.iter().any(|output| matches!(output.per, Per::Column { .. }));
        Self { plan, stages, walk: if needs_rows { Walk::Rows } else { plan.lines.walk() }, workload }
    }

    fn cut(&self, space: Space) -> SlicedLines {
        SlicedLines::new(space, self.plan.lines.outer.len(), self.walk, self.workload)
    }

    fn piece(&self, job: &mut Job<'_>, mut lines: SlicedLines, bands: Option<&Bands>) -> Result<()> {
        if lines.cut.slices == 1 || self.stages.count == 1 {
            return self.dispatch(job, &lines, Portion::Whole, bands);
        }
        let (plan, merged_slot) = (self.plan, self.plan.operands());
        let statistics: Vec<NodeId> = statistics(&plan.program.nodes, &self.stages).collect();
        let merged = job.scratch_with_entries(Item::State, lines.count(), statistics.len())?;
        let slices =
            job.scratch_with_entries(Item::State, lines.count() * lines.cut.slices, statistics.len())?;
        lines.set_states(merged_slot, merged, false);

        let mut scalars: Vec<_> = plan.program.scalars.to_vec();
        self.prepare_scalars(&mut scalars);
        let mut measuring = lines.clone();
        (1..plan.outputs.len()).for_each(|output| measuring.space.remove(plan.operand_of(output)));
        for stage in 0..self.stages.count as u16 - 1 {
            measuring.set_states(OUT, slices, true);
            self.dispatch(job, &measuring, Portion::Measure(stage), None)?;
            let fed =
                statistics.iter().enumerate().filter(|&(_, &id)| self.stages.life(id).ready == stage + 1);
            for (own, (entry, &id)) in fed.enumerate() {
                measuring.space.starts[OUT] = slices.entry(own);
                let (mut space, outer) = measuring.of_states(OUT, (&lines, merged_slot));
                space.starts[OUT] = merged.entry(entry);
                let folder =
                    LineFolder { scalars: &scalars, ..LineFolder::of(fold_of(&plan.program.nodes, id)) };
                folder.fold_lines(job, &SlicedLines::new(space, outer, self.walk, Workload::Fold))?;
            }
        }
        if plan.outputs.iter().all(|output| output.per == Per::Row) {
            lines.keep_first_slice();
        }
        self.dispatch(job, &lines, Portion::Apply, bands)
    }

    fn dispatch(
        &self,
        job: &mut Job<'_>,
        lines: &SlicedLines,
        portion: Portion,
        bands: Option<&Bands>,
    ) -> Result<()> {
        let (plan, mut launch) = (self.plan, lines.launch("rows"));
        let staging = Staging {
            stages: self.stages.clone(),
            outputs: plan.outputs.iter().map(|output| (output.node, output.per)).collect(),
            portion,
            early: self.early_inputs(portion, bands.is_some()),
            query: plan.visible.map(|visible| visible.query - X),
        };
        let declare_output =
            |launch: &mut Launch<'_>, output: usize| match (portion, plan.outputs[output].per) {
                (Portion::Measure(_), _) | (_, Per::Row) => {
                    lines.declare_per_line(launch, OUTPUT_NAMES[output])
                }
                _ => lines.declare_output(launch, OUTPUT_NAMES[output]),
            };
        declare_output(&mut launch, 0);
        lines.declare_program(&mut launch, plan.program, Printout::Stages(staging));
        (1..plan.outputs.len()).for_each(|output| declare_output(&mut launch, output));
        if portion != Portion::Whole {
            launch.input("merged", lines.per_thread(), lines.vector_axis());
        }
        self.prepare_scalars(&mut launch.scalars);

        let causal = plan.visible.map(|visible| visible.causal);
        launch.setting("first_end", causal.map_or(0, |causal| causal.first_end as u32));
        launch.setting("window", causal.map_or(0, |causal| causal.window as u32));
        launch.backwards = portion == Portion::Apply;
        launch.constant("AHEAD", bands.is_some_and(|bands| bands.leave_room_for_a_row(lines.cut)));
        let [count, turns] = bands.map_or([lines.count(), 1], |bands| bands.count_and_turns(lines));
        launch
            .constant("BANDED", bands.is_some())
            .setting("bands", count as u32)
            .setting("turns", turns as u32);
        let teams = if bands.is_some() { count * lines.cut.slices } else { launch.points() };
        job.push(launch, teams.div_ceil(lines.cut.teams_per_group()))
    }

    /// Those that come from memory anew for each row. Loaded in their own stage, they would be waited for again. In a
    /// band that holds for the first stage too, since they may be loaded a row ahead.
    fn early_inputs(&self, portion: Portion, banded: bool) -> u32 {
        let RowsPlan { program, lines, visible: None, .. } = self.plan else { return 0 };
        let is_early = |input: usize, id| {
            let (life, slot) = (self.stages.life(id), X + input);
            let differs = lines.outer.last().is_some_and(|axis| axis.strides[slot] != 0);
            let is_late = banded || (portion == Portion::Whole && life.first > 0);
            is_late
                && life.per_element
                && life.is_used()
                && differs
                && lines.line.strides[slot] != 0
                && matches!(program.source(input), Source::Stored)
        };
        let inputs = (0..).zip(&program.nodes).filter_map(|(id, node)| match node.step {
            Step::Input(input) if is_early(input.into(), id) => Some(1 << input),
            _ => None,
        });
        inputs.take(MOST_EARLY).sum()
    }

    /// Turns the scalars of statistics into the pairs of f32 that their folds take.
    fn prepare_scalars(&self, scalars: &mut [u64]) {
        let program = self.plan.program;
        let given = |slot| program.scalars[usize::from(slot)];
        let single = |slot| f64::from(f32::from_bits(given(slot) as u32));
        for node in &program.nodes {
            let (slot, pair) = match node.step {
                Step::Reduce(.., slot) => {
                    let divisor = f64::from_bits(given(slot));
                    (slot, [divisor, divisor / self.plan.lines.line.extent as f64])
                }
                Step::Measure(Measure::Moments { eps, .. }, _) => (eps, [single(eps).sqrt(), 0.0]),
                _ => continue,
            };
            let [low, high] = pair.map(|value| u64::from((value as f32).to_bits()));
            scalars[usize::from(slot)] = low | high << 32;
        }
    }
}

/// It does not depend on the order of the inputs, which follows their sizes and so the batch.
fn workload_of(plan: &RowsPlan, stages: &Stages) -> Workload {
    let program = plan.program;
    let outputs = plan.outputs.iter().filter(|output| output.per == Per::Element);
    let widest_output = outputs.clone().map(|output| output.origin.dtype.size()).max().unwrap_or(1);
    if stages.count == 1 && outputs.count() == plan.outputs.len() {
        return Workload::Elementwise { widest: widest_output.max(program::widest(program)) };
    }
    let (mut steps, mut narrowest_input) = (0, None);
    for (_, node) in (0..).zip(&program.nodes).filter(|&(id, _)| stages.life(id).per_element) {
        steps += 1;
        // A mask is seldom the bulk of what is read.
        if matches!(node.step, Step::Input(_) | Step::Take(..)) && node.dtype != DType::Bool {
            narrowest_input = Some(node.dtype.size().min(narrowest_input.unwrap_or(usize::MAX)));
        }
    }
    let held_words = stages.most_held(plan, |dtype| dtype.size().div_ceil(4));
    Workload::staged(widest_output.max(narrowest_input.unwrap_or(1)), held_words, steps)
}
