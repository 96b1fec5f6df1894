//! Programs over whole rows, of which softmax and the norms are some.

mod fit;
mod key;
mod print;
mod shortcuts;

use arrayvec::ArrayVec;

use self::fit::{Fit, is_shared, use_inboxes};
use self::key::{OutputKey, StagedProgram};
use self::shortcuts::{picks, with_entropies};
use super::Cuda;
use super::access::Access;
use super::bands::Bands;
use super::kernel::{Grid, Launch, kernel};
use super::params::{ArrayOf, fields};
use super::program::{self, InputKey};
use super::rows::{RowShape, Rows};
use super::tuning::{BAND_ROWS, MAX_THREADS, RowCut, Team, WARP};
use crate::Result;
use crate::plan::{Nodes, Output, Per, ROW_OPERANDS, RowsPlan, Stages, X};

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

/// If it takes one launch and no scratch, that is left in `recorded`. Its words start with the operands' addresses.
pub unsafe fn run(cuda: &Cuda, plan: &RowsPlan, recorded: Option<&mut Option<Launch>>) -> Result<()> {
    // SAFETY: the caller's condition. The two programs compute the same.
    unsafe {
        match with_entropies(plan.program) {
            Some(program) => {
                let (outputs, lines) = (plan.outputs.clone(), plan.lines.clone());
                run_stages(cuda, &RowsPlan { program: &program, outputs, lines, ..*plan }, recorded)
            }
            None => run_stages(cuda, plan, recorded),
        }
    }
}

unsafe fn run_stages(cuda: &Cuda, plan: &RowsPlan, recorded: Option<&mut Option<Launch>>) -> Result<()> {
    let (program, stages) = (plan.program, Stages::of(plan));
    let picks = picks(plan, &stages);
    let Fit { cut, most_threads, wave, loadings } = Fit::of(cuda.chip, plan, &stages, picks.len());
    let mut rows = Rows { outer: &plan.lines.outer, line: plan.lines.line, cut };
    let trees = rows.count() * stages.statistics;
    let input =
        |(input, loading)| (InputKey::new(program, input, |origin| rows.access(origin, X + input)), loading);
    let output = |(number, &Output { origin, node, per })| {
        let access =
            if per == Per::Element { rows.access(origin, plan.operand_of(number)) } else { Access::Aligned };
        OutputKey { node, per, dtype: origin.dtype, access }
    };
    let last = stages.count as u16 - 1;
    let mut key = RowProgramKey {
        program: StagedProgram {
            nodes: Nodes::from_slice(&program.nodes),
            stages,
            inputs: loadings.into_iter().enumerate().map(input).collect(),
            outputs: plan.outputs.iter().enumerate().map(output).collect(),
            picks,
            words: program.word_count(),
            only: None,
        },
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
    let mut origins: ArrayVec<_, ROW_OPERANDS> = program.inputs.iter().copied().collect();
    origins.insert(0, plan.outputs[0].origin);
    origins.extend(plan.outputs[1..].iter().map(|output| output.origin));
    bands.sums.iter().for_each(|&(number, sums)| origins[plan.operand_of(number)] = sums);
    let (first_end, window) = plan.visible.map_or((0, 0), |own| (own.causal.first_end, own.causal.window));

    cuda.with_trees(rows.cut, trees, |trees| {
        let mut recorded = recorded.filter(|_| cut.team != Team::Grid && bands.sums.is_empty());
        let mut launch = |key: &RowProgramKey, rows: &Rows<'_, ROW_OPERANDS>, grid| {
            let params = fields! {
                origins: ArrayOf(&origins[..]),
                scalars: program::scalars(program),
                rows: rows.param(plan.operands()),
                inverse_length: 1.0 / rows.line.extent as f64,
                first_end,
                window,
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
