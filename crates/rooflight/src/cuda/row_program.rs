//! Programs over whole rows, of which softmax and the norms are some.

mod fit;
mod key;
mod print;

use arrayvec::ArrayVec;

use self::fit::{Fit, is_shared};
use self::key::{OutputKey, StagedProgram};
use super::Cuda;
use super::access::Access;
use super::kernel::{Grid, Launch, kernel};
use super::params::{ArrayOf, fields};
use super::program::{self, InputKey};
use super::reduce;
use super::rows::{RowShape, Rows};
use super::tuning::{BAND_ROWS, Chip, RowCut, Team, bands};
use crate::Result;
use crate::backend::Backend;
use crate::plan::{
    Axes, Lines, MAX_OUTPUTS, Nodes, Origin, Output, Per, Program, ROW_OPERANDS, ReducePlan, Reduction,
    RowsPlan, Stages, Strides, X,
};

kernel!(
    "row_program",
    struct RowProgramKey {
        program: StagedProgram,
        shape: RowShape,
        most_threads: usize,
        causal: bool,
        query: usize,
        slice_by_slice: bool,
    },
    band_rows = BAND_ROWS,
);

/// The sums of each band of rows, for the outputs that have one value for a column.
struct Bands<'a> {
    cuda: &'a Cuda,
    count: usize,
    pitch: usize,
    /// Each with the number of its output.
    sums: ArrayVec<(usize, Origin), MAX_OUTPUTS>,
}

/// If it takes one launch and no scratch, that is left in `recorded`. Its words start with the operands' addresses.
pub unsafe fn run(cuda: &Cuda, plan: &RowsPlan, recorded: Option<&mut Option<Launch>>) -> Result<()> {
    let (program, stages) = (plan.program, Stages::of(plan));
    let Fit { cut, most_threads, loadings } = Fit::of(cuda.chip, plan, &stages);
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
            words: program.word_count(),
            only: None,
        },
        shape: rows.shape(cuda.chip),
        most_threads,
        causal: plan.visible.is_some(),
        query: plan.visible.map_or(0, |visible| visible.query),
        slice_by_slice: false,
    };
    // An argmax counts elements, which outnumber the vectors.
    key.shape.wide |= cuda.chip.is_wide(rows.line.extent);

    let all = rows.grid()?;
    let (bands, staying) = Bands::new(cuda, plan, &rows, all)?;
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
    bands.sums.iter().try_for_each(|&(number, sums)| unsafe { bands.add(plan, number, sums) })
}

impl<'a> Bands<'a> {
    /// With the part of the grid of `all` blocks that has one team for each band.
    fn new(
        cuda: &'a Cuda,
        plan: &RowsPlan,
        rows: &Rows<'_, ROW_OPERANDS>,
        all: Grid,
    ) -> Result<(Self, Grid)> {
        let (cut, length) = (rows.cut, rows.line.extent);
        let mut own = Self { cuda, count: 0, pitch: 0, sums: ArrayVec::new() };
        let mut grid = all;
        for (number, output) in plan.outputs.iter().enumerate() {
            if let Per::Column { .. } = output.per {
                let (wanted, abreast) = (bands(rows.count(), length), cut.rows_in_block());
                grid.blocks = wanted.div_ceil(abreast) * cut.slices;
                own.count = rows.count().min(wanted.next_multiple_of(abreast));
                own.pitch = length.next_multiple_of(cut.vector.max(4));
                let dtype = output.origin.dtype.compute();
                let address = cuda.allocate(own.count * own.pitch * dtype.size())?;
                own.sums.push((number, Origin { address, dtype }));
            }
        }
        Ok((own, grid))
    }

    /// Adds the bands of the output of this number.
    unsafe fn add(&self, plan: &RowsPlan, number: usize, sums: Origin) -> Result<()> {
        let (output, line) = (plan.outputs[number], &plan.lines.line);
        let mut program = Program::default();
        program.push_input(sums);
        let rows = if output.per == (Per::Column { mean: true }) { plan.lines.outer.count() } else { 1 };
        let mut total = ReducePlan {
            out: output.origin,
            program: &program,
            reduction: Reduction::Mean,
            divisor: rows as f64 / BAND_ROWS as f64,
            kept: Axes::default(),
            reduced: Lines::default(),
        };
        let (shape, out, own) =
            ([self.count, line.extent], [0, line.strides[plan.operand_of(number)]], [self.pitch as isize, 1]);
        let strides = [&out[..], &own];
        total.kept.lay(&shape, Strides::all(&strides), None, |axis| axis == 1);
        total.reduced.lay(&shape, Strides::all(&strides), None, |axis| axis == 0);
        // SAFETY: the caller's condition.
        unsafe { reduce::run_as_on(self.cuda, Chip { multiprocessors: 128, ..self.cuda.chip }, &total) }
    }
}

impl Drop for Bands<'_> {
    fn drop(&mut self) {
        for &(_, Origin { address, dtype }) in &self.sums {
            // SAFETY: it came from `allocate`, and the stream frees it after the launches.
            unsafe { self.cuda.free(address, self.count * self.pitch * dtype.size()) };
        }
    }
}
