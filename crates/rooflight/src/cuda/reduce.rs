//! Reductions.

use super::access::{Access, strides};
use super::kernel::kernel;
use super::params::fields;
use super::program::{self, ProgramKey, arguments};
use super::rows::{RowShape, Rows};
use super::space;
use super::tuning::{RowCut, vector_for_rows};
use super::{Cuda, reduce_columns};
use crate::plan::{Axis, Fold, OPERANDS, ReducePlan, Reduction, Walk};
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
    let value = match value_type(plan.reduction, plan.element(), plan.out.dtype) {
        // The compiler would shuffle computed bools in and out of its few predicates.
        DType::Bool if plan.program.plain().is_none() => DType::U32,
        value => value,
    };
    // SAFETY: the plan is valid.
    unsafe {
        match plan.walk() {
            Walk::Rows if !reduce_columns::is_short(plan) => rows(cuda, plan, reduction, value),
            _ => reduce_columns::run(cuda, plan, reduction, value),
        }
    }
}

/// Whether its arithmetic takes about as long as its loads.
fn is_costly(plan: &ReducePlan) -> bool {
    let (are_halves, are_doubles) = (program::vector(plan.program, None) > 4, plan.element() == DType::F64);
    match plan.reduction {
        Reduction::Var => are_halves,
        Reduction::LogSumExp => are_halves || are_doubles,
        _ => false,
    }
}

unsafe fn rows(cuda: &Cuda, plan: &ReducePlan, reduction: &'static str, value: DType) -> Result<()> {
    let (lines, line) = (&plan.reduced.outer, plan.reduced.line);
    let vector = vector_for_rows(program::vector(plan.program, None), line.extent);
    let per_line = line.extent.div_ceil(vector);
    let vectors = lines.count() * per_line;
    let rounded = Axis { extent: vectors * vector, strides: [0; OPERANDS] };
    let length = if lines.is_empty() { line.extent } else { rounded.extent };
    let cut = RowCut::folded(length, vector, plan.program.bulk(), is_costly(plan));
    let rows = Rows { outer: &plan.kept, line: rounded, cut };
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
