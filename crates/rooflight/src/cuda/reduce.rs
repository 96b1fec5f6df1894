//! Reductions.

use super::Cuda;
use super::access::{Access, strides};
use super::columns::{ColumnShape, Columns};
use super::kernel::kernel;
use super::params::fields;
use super::program::{self, ProgramKey, arguments};
use super::rows::{RowShape, Rows};
use super::space::{self, space};
use super::tuning::{ColumnCut, RowCut, vector_for_rows};
use crate::plan::{Axis, Fold, OPERANDS, OUT, ReducePlan, Reduction, Walk};
use crate::{DType, Result};

kernel!(
    "reduce_rows",
    struct ReduceRowsKey {
        reduction: &'static str,
        gives_index: bool,
        expression: ProgramKey,
        value: DType,
        out: DType,
        reduced_rank: usize,
        long_lines: bool,
        shape: RowShape,
    }
);

kernel!(
    "reduce_columns",
    struct ReduceColumnsKey {
        reduction: &'static str,
        expression: ProgramKey,
        value: DType,
        out: DType,
        out_access: Access,
        reduced_rank: usize,
        shape: ColumnShape,
    }
);

/// The type in which a reduction or a scan folds elements.
pub fn fold_value(fold: Fold, x: DType, out: DType) -> DType {
    match fold {
        Fold::Sum | Fold::Prod if !x.is_float() && out.size() == 8 => DType::U64,
        Fold::Sum | Fold::Prod if !x.is_float() => DType::U32,
        _ => x.compute(),
    }
}

/// As `reductions.cuh` has it.
pub fn reduction_name(reduction: Reduction) -> &'static str {
    match reduction {
        Reduction::Fold(Fold::Sum) => "SumOf",
        Reduction::Fold(Fold::Prod) => "ProdOf",
        Reduction::Fold(Fold::Min) => "MinOf",
        Reduction::Fold(Fold::Max) => "MaxOf",
        Reduction::Mean => "MeanOf",
        Reduction::Var => "VarOf",
        Reduction::LogSumExp => "LogSumExpOf",
        Reduction::ArgMin => "ArgMinOf",
        Reduction::ArgMax => "ArgMaxOf",
        Reduction::Greedy => "GreedyOf",
    }
}

/// The type in which a reduction takes its elements.
pub fn value_type(reduction: Reduction, x: DType, out: DType) -> DType {
    if let Reduction::Fold(fold) = reduction { fold_value(fold, x, out) } else { x.compute() }
}

pub unsafe fn run(cuda: &Cuda, plan: &ReducePlan) -> Result<()> {
    let reduction = reduction_name(plan.reduction);
    let value = value_type(plan.reduction, plan.element(), plan.out.dtype);
    // SAFETY: the plan is valid.
    unsafe {
        match plan.walk() {
            Walk::Rows => rows(cuda, plan, reduction, value),
            Walk::Columns => columns(cuda, plan, reduction, value),
        }
    }
}

unsafe fn rows(cuda: &Cuda, plan: &ReducePlan, reduction: &'static str, value: DType) -> Result<()> {
    let (lines, line) = (&plan.reduced.outer, plan.reduced.line);
    let vector = vector_for_rows(program::vector(plan.program, None), line.extent);
    let per_line = line.extent.div_ceil(vector);
    let vectors = lines.count() * per_line;
    let rounded = Axis { extent: vectors * vector, strides: [0; OPERANDS] };
    let length = if lines.is_empty() { line.extent } else { rounded.extent };
    let rows =
        Rows { outer: &plan.kept, line: rounded, cut: RowCut::folded(length, vector, plan.program.bulk()) };
    let gives_index = plan.reduction.gives_index();
    let mut shape = rows.shape(cuda.chip);
    // An index counts elements, which outnumber the vectors.
    shape.wide |= gives_index && cuda.chip.is_wide(rounded.extent);
    let key = ReduceRowsKey {
        reduction,
        gives_index,
        expression: ProgramKey::new(plan.program, |origin, operand| {
            let outer = strides(&plan.kept, operand).chain(strides(lines, operand));
            let access = Access::of(origin, vector, line.strides[operand], outer);
            if lines.is_empty() { rows.staged(access, operand, line.extent) } else { access }
        }),
        value,
        out: plan.out.dtype,
        reduced_rank: lines.len() + 1,
        long_lines: !lines.is_empty() && line.extent >= rows.cut.run(),
        shape,
    };
    let (grid, operands) = (rows.grid()?, key.expression.operands());
    cuda.with_trees(rows.cut, rows.count(), |trees| {
        let params = fields! {
            arguments: arguments(plan.program, plan.out),
            rows: rows.param(operands),
            reduced: space::vectors(lines, &line, per_line, operands),
            rounds: rows.cut.rounds,
            divisor: plan.divisor,
            trees,
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    })
}

unsafe fn columns(cuda: &Cuda, plan: &ReducePlan, reduction: &'static str, value: DType) -> Result<()> {
    let reduced = plan.reduced.axes();
    // A thread's states must fit in its registers, and a block's in shared memory.
    let widest = if plan.reduction == Reduction::Var { 4 } else { 8 };
    let columns =
        Columns::new(&plan.kept, plan.reduced.count(), program::vector(plan.program, None).min(widest));
    let cut = ColumnCut::new(cuda.chip, columns.vectors(), columns.height);
    let key = ReduceColumnsKey {
        reduction,
        expression: ProgramKey::new(plan.program, |origin, operand| {
            columns.access(origin, operand, strides(&reduced, operand))
        }),
        value,
        out: plan.out.dtype,
        out_access: columns.access(plan.out, OUT, []).unshifted(),
        reduced_rank: reduced.len(),
        shape: columns.shape(cuda.chip, ColumnCut::DEPTH.div_ceil(plan.program.bulk())),
    };
    columns.with_scratch(cuda, cut, |grid, scratch| {
        let operands = key.expression.operands();
        let params = fields! {
            arguments: arguments(plan.program, plan.out),
            columns: columns.param(operands, cut, scratch),
            reduced: space(&reduced, operands),
            divisor: plan.divisor,
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.shape.wide, params) }
    })
}
