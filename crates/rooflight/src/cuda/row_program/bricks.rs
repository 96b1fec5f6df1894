//! Row programs over bricks.

use super::fit::{Fit, Load};
use super::key::{Loading, StagedProgram};
use super::shortcuts::picks;
use super::{RowBricksKey, origins, visibility};
use crate::Result;
use crate::cuda::Cuda;
use crate::cuda::access::{Access, strides};
use crate::cuda::bricks::{Bricks, Lie, brickwork, is_full, is_worth_staging};
use crate::cuda::kernel::Launch;
use crate::cuda::params::fields;
use crate::cuda::program;
use crate::cuda::rows::{MergeTrees, Rows};
use crate::cuda::scratch::Zone;
use crate::cuda::tuning::{BrickCut, Brickwork, Holding, RowCut, STATE_BYTES, Team, WARP, tree};
use crate::plan::{Measure, Origin, Per, RowsPlan, Source, Stages, Step, X};

/// With more, a kernel's parameters might not fit.
const MOST_OPERANDS: usize = 12;
const MOST_WORDS: usize = 48;

pub struct InBricks<'a> {
    cuda: &'a Cuda,
    plan: &'a RowsPlan<'a>,
    stages: &'a Stages,
    load: Load,
    holding: Holding,
    /// Unless rows are read again for each stage.
    held: Option<BrickCut>,
}

/// The operands in memory that differ along a row, each with its number and whether it is an output.
fn streams(plan: &RowsPlan) -> impl Iterator<Item = (usize, Origin, bool)> {
    let inputs = plan.program.inputs.iter().enumerate().filter(|&(input, _)| {
        plan.per_row >> input & 1 == 0 && matches!(plan.program.source(input), Source::Stored)
    });
    let outputs = plan.outputs.iter().enumerate().filter(|(_, output)| output.per == Per::Element);
    let outputs = outputs.map(|(number, output)| (plan.operand_of(number), output.origin, true));
    let (first, later) = (outputs.clone().filter(|own| own.0 < X), outputs.filter(|own| own.0 > X));
    first.chain(inputs.map(|(input, &origin)| (X + input, origin, false))).chain(later)
}

/// Outputs are staged only in a launch that `stores`.
fn work(plan: &RowsPlan, stores: bool) -> Brickwork {
    let suits = |&(operand, _, is_output): &(usize, Origin, bool)| {
        (stores || !is_output)
            && is_full(&plan.lines, operand)
            && is_worth_staging(&plan.lines, operand, is_output)
    };
    brickwork(&plan.lines, streams(plan).filter(suits))
}

/// Of the largest of the statistics' states.
fn state_bytes(plan: &RowsPlan) -> usize {
    let bytes = plan.program.nodes.iter().map(|node| match node.step {
        Step::Measure(Measure::Exponentials(_), _) => 3 * node.dtype.size(),
        Step::Measure(Measure::Moments { .. }, _) => 5 * node.dtype.size(),
        Step::Reduce(..) => STATE_BYTES,
        _ => 0,
    });
    bytes.max().unwrap_or(0).next_multiple_of(size_of::<u64>())
}

impl<'a> InBricks<'a> {
    /// If the plan is better off in bricks. Dense rows along the last axis keep their `cut`, and so their bits.
    pub fn new(
        cuda: &'a Cuda,
        plan: &'a RowsPlan<'a>,
        stages: &'a Stages,
        load: Load,
        cut: RowCut,
        is_last_axis: bool,
    ) -> Option<Self> {
        let lie = Lie::of(
            cuda.chip,
            &plan.lines,
            streams(plan).map(|(operand, origin, _)| (operand, origin.dtype.size())),
        );
        if lie == Lie::Along
            || stages.count == 1
            || load.sums > 0
            || plan.operands() > MOST_OPERANDS
            || plan.program.word_count() > MOST_WORDS
        {
            return None;
        }
        let (work, holding) = (work(plan, true), Holding::new(load.size, load.weight(), state_bytes(plan)));
        let held = if lie == Lie::Across && !(is_last_axis && plan.lines.line.strides[X] == 1) {
            BrickCut::held(cuda.chip, &work, holding)
        } else if cut.team == Team::Lanes {
            Some(BrickCut::of_short_rows(cuda.chip, &work, cut, true)?)
        } else {
            return None;
        };
        Some(Self { cuda, plan, stages, load, holding, held })
    }

    /// As [`super::run`].
    pub unsafe fn run(&self, recorded: Option<&mut Option<Launch>>) -> Result<()> {
        let Self { cuda, plan, stages, holding, .. } = *self;
        if let Some(cut) = &self.held {
            // SAFETY: the plan is valid.
            return unsafe { self.launch(cut, None, (&MergeTrees::default(), 0), recorded) };
        }
        let measuring = BrickCut::in_pieces(cuda.chip, &work(plan, false), holding, Team::Grid);
        let mut stored = work(plan, true);
        if plan.outputs.iter().all(|output| output.per == Per::Row) {
            stored.staged.clear();
            *stored.extents.last_mut().expect("it has a line") = 1;
        }
        let storing = BrickCut::in_pieces(cuda.chip, &stored, holding, Team::Revisit);

        let (work, last) = (&measuring.work, stages.count as u16 - 1);
        let nodes = tree(work.pieces(), WARP).1;
        let counters = stages.statistics * work.strips() * nodes;
        let roots = stages.statistics * plan.lines.outer.count() * holding.state_bytes;
        let needs = [
            (Zone::States, roots + counters * work.lines() * holding.state_bytes),
            (Zone::Counters, counters * size_of::<u32>()),
        ];
        cuda.with_scratch(needs, |[states, counters]| {
            let trees = MergeTrees { states: states + roots as u64, counters, nodes };
            (0..=last).try_for_each(|stage| {
                let cut = if stage < last { &measuring } else { &storing };
                // SAFETY: the plan is valid, and the earlier stages have left their statistics.
                unsafe { self.launch(cut, Some(stage), (&trees, states), None) }
            })
        })
    }

    unsafe fn launch(
        &self,
        &BrickCut { ref work, ref rooms, cut, layers, shared_bytes }: &BrickCut,
        only: Option<u16>,
        (trees, roots): (&MergeTrees, u64),
        recorded: Option<&mut Option<Launch>>,
    ) -> Result<()> {
        let Self { cuda, plan, stages, load, holding, .. } = *self;
        let lines = &plan.lines;
        let bricks =
            Bricks { lines, work, rooms, threads: cut.warps * WARP, clustered: cut.team == Team::Cluster };
        let Fit { most_threads, mut loadings, .. } = Fit::of_cut(plan, stages, load, cut);
        // Results may take its place.
        if let Some(input) = work.staged.iter().find(|staged| !staged.is_output) {
            loadings[input.operand - X] = Loading::Early;
        }
        let access = |origin, operand: usize| match work.staged.iter().any(|staged| staged.operand == operand)
        {
            true => Access::Staged,
            false => {
                Access::of(origin, cut.vector, lines.line.strides[operand], strides(&lines.outer, operand))
                    .unshifted()
            }
        };
        let mut key = RowBricksKey {
            program: StagedProgram {
                only,
                ..StagedProgram::new(plan, stages.clone(), picks(plan, stages), loadings, access)
            },
            shape: Rows { outer: &lines.outer, line: lines.line, cut: RowCut { warps: 1, ..cut } }
                .shape(cuda.chip),
            bricks: bricks.shape(),
            most_threads,
            merging_lanes: if cut.team == Team::Revisit {
                2
            } else {
                layers.next_power_of_two().clamp(2, WARP)
            },
            board_bytes: holding.state_bytes,
            causal: plan.visible.is_some(),
            query: plan.visible.map_or(0, |visible| visible.query),
        };
        key.shape.wide |= cuda.chip.is_wide(lines.line.extent);
        let (grid, origins) = (bricks.grid(shared_bytes), origins(plan));
        let params = fields! {
            bricks: bricks.param(&origins[..]),
            scalars: program::scalars(plan.program),
            inverse_length: 1.0 / lines.line.extent as f64,
            ..visibility(plan),
            board: rooms.bytes,
            trees: fields! { trees, roots, strips: work.strips(), lines: lines.outer.count() },
        };
        if let Some(recorded) = recorded {
            *recorded = Some(cuda.record(&key, grid, key.shape.wide, &params)?);
        }
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    }
}
