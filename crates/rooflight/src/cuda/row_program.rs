//! Programs over whole rows, of which softmax and the norms are some.

mod bricks;
mod fit;
mod key;
mod print;
mod shortcuts;

use arrayvec::ArrayVec;

use self::bricks::InBricks;
use self::fit::{Fit, Load, is_shared, use_inboxes};
use self::key::StagedProgram;
use self::shortcuts::{picks, with_entropies};
use super::Cuda;
use super::bands::Bands;
use super::bricks::BrickShape;
use super::kernel::{Grid, Launch, kernel};
use super::params::{ArrayOf, Param, fields};
use super::program;
use super::rows::{RowShape, Rows};
use super::tuning::{BAND_ROWS, MAX_THREADS, RowCut, Team, WARP};
use crate::Result;
use crate::plan::{Origin, Per, ROW_OPERANDS, RowsPlan, Stages};

kernel!(
    "row_program",
    struct RowProgramKey {
        program: StagedProgram,
        shape: RowShape,
        most_threads: usize,
        most_warps: usize,
        causal: bool,
        query: usize,
        slice_by_slice: bool,
    },
    band_rows = BAND_ROWS,
);

kernel!(
    "row_program_bricks",
    struct RowBricksKey {
        program: StagedProgram,
        shape: RowShape,
        bricks: BrickShape,
        most_threads: usize,
        merging_lanes: usize,
        board_bytes: usize,
        causal: bool,
        query: usize,
    }
);

/// If it takes one launch and no scratch, that is left in `recorded`. Its words start with the operands' addresses.
/// Unless they lie along the last axis, even dense rows may be cut to suit the layout.
pub unsafe fn run(
    cuda: &Cuda,
    plan: &RowsPlan,
    is_last_axis: bool,
    recorded: Option<&mut Option<Launch>>,
) -> Result<()> {
    // SAFETY: the caller's condition. The two programs compute the same.
    unsafe {
        match with_entropies(plan.program) {
            Some(program) => {
                let (outputs, lines) = (plan.outputs.clone(), plan.lines.clone());
                run_stages(
                    cuda,
                    &RowsPlan { program: &program, outputs, lines, ..*plan },
                    is_last_axis,
                    recorded,
                )
            }
            None => run_stages(cuda, plan, is_last_axis, recorded),
        }
    }
}

/// By the operands' numbers.
fn origins(plan: &RowsPlan) -> ArrayVec<Origin, ROW_OPERANDS> {
    let mut outputs = plan.outputs.iter().map(|output| output.origin);
    outputs.next().into_iter().chain(plan.program.inputs.iter().copied()).chain(outputs).collect()
}

fn visibility(plan: &RowsPlan) -> impl Param + use<> {
    let (first_end, window) = plan.visible.map_or((0, 0), |own| (own.causal.first_end, own.causal.window));
    fields! { first_end, window }
}

unsafe fn run_stages(
    cuda: &Cuda,
    plan: &RowsPlan,
    is_last_axis: bool,
    recorded: Option<&mut Option<Launch>>,
) -> Result<()> {
    let (program, stages) = (plan.program, Stages::of(plan));
    let picks = picks(plan, &stages);
    let load = Load::of(plan, &stages, picks.len());
    let Fit { cut, most_threads, wave, loadings } = Fit::of(cuda.chip, plan, &stages, load);
    if let Some(bricks) = InBricks::new(cuda, plan, &stages, load, cut, is_last_axis) {
        // SAFETY: the plan is valid.
        return unsafe { bricks.run(recorded) };
    }
    let mut rows = Rows { outer: &plan.lines.outer, line: plan.lines.line, cut };
    let (trees, last) = (rows.count() * stages.statistics, stages.count as u16 - 1);
    let mut key = RowProgramKey {
        program: StagedProgram::new(plan, stages, picks, loadings, |origin, operand| {
            rows.access(origin, operand)
        }),
        shape: rows.shape(cuda.chip),
        most_threads,
        most_warps: if wave.is_some() { cut.warps } else { MAX_THREADS / WARP },
        causal: plan.visible.is_some(),
        query: plan.visible.map_or(0, |visible| visible.query),
        slice_by_slice: false,
    };
    // An argmax counts elements, which outnumber the vectors.
    key.shape.wide |= cuda.chip.is_wide(rows.line.extent);

    use_inboxes(cuda.chip, cut, &mut key.program);

    let all = rows.grid()?;
    let bands = Bands::new(cuda, plan, cut, wave, all.blocks / cut.slices)?;
    let staying = Grid { blocks: bands.count * cut.slices, ..all };
    let mut origins = origins(plan);
    bands.sums.iter().for_each(|&(number, sums)| origins[plan.operand_of(number)] = sums);

    cuda.with_trees(rows.cut, trees, |trees| {
        let mut recorded = recorded.filter(|_| cut.team != Team::Grid && bands.sums.is_empty());
        let mut launch = |key: &RowProgramKey, rows: &Rows<'_, ROW_OPERANDS>, grid| {
            let params = fields! {
                origins: ArrayOf(&origins[..]),
                scalars: program::scalars(program),
                rows: rows.param(plan.operands()),
                inverse_length: 1.0 / rows.line.extent as f64,
                ..visibility(plan),
                blocks: all.blocks,
                pitch: bands.pitch,
                trees: &trees,
            };
            if let Some(recorded) = &mut recorded {
                **recorded = Some(cuda.record(key, grid, key.shape.wide, &params)?);
            }
            // SAFETY: these are the kernel's grid and parameters.
            unsafe { cuda.launch(key, grid, key.shape.wide, params) }
        };
        if cut.team != Team::Grid {
            return launch(&key, &rows, staying);
        }
        for stage in 0..last {
            key.program.only = Some(stage);
            launch(&key, &rows, all)?;
        }
        (key.program.only, key.shape.team) = (Some(last), Team::Revisit);
        if plan.outputs.iter().all(|output| output.per == Per::Row) {
            rows.cut = RowCut { warps: 1, slices: 1, ..cut };
            return launch(&key, &rows, rows.grid()?);
        }
        let has_weights = (0..program.inputs.len()).any(|input| is_shared(plan, input));
        key.slice_by_slice = has_weights && bands.sums.is_empty() && !rows.outer.is_empty();
        launch(&key, &rows, staying)
    })?;
    // SAFETY: the launch has stored the sums.
    unsafe { bands.add(plan) }
}
