//! Reductions in which a thread owns neighbouring results: down columns, and along the shortest rows.

use arrayvec::ArrayVec;

use super::Cuda;
use super::access::{Access, strides};
use super::boxes::{BoxShape, Boxes};
use super::kernel::{Grid, kernel};
use super::numbering::{numbering, reach};
use super::params::{Param, fields};
use super::prelude::Constant;
use super::program::{self, ProgramKey, arguments};
use super::scratch::Zone;
use super::space::Divisor;
use super::tuning::{
    Chip, LINE_BYTES, Pass, SHORT, STATE_BYTES, Scraps, Stack, StripCut, THREADS, VECTOR_BYTES, vector_of,
};
use crate::plan::{Axis, OPERANDS, OUT, Origin, ReducePlan, Reduction, Source, Walk, X};
use crate::{DType, MAX_RANK, Result};

/// The constants that `strips.cuh` needs.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Strips {
    reduction: &'static str,
    expression: ProgramKey,
    value: DType,
    out: DType,
    out_access: Access,
    wide: bool,
    rank: usize,
    reduced_rank: usize,
    vector: usize,
}

impl Constant for Strips {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.reduction.declare("reduction", prelude);
        self.expression.declare("expression", prelude);
        self.value.declare("value", prelude);
        self.out.declare("out", prelude);
        self.out_access.declare("out_access", prelude);
        self.wide.declare("wide", prelude);
        self.rank.declare("rank", prelude);
        self.reduced_rank.declare("reduced_rank", prelude);
        self.vector.declare("vector", prelude);
    }
}

kernel!(
    "reduce_short",
    struct ShortKey {
        strips: Strips,
        depth: usize,
        width: usize,
    }
);

kernel!(
    "reduce_boxes",
    struct BoxesKey {
        strips: Strips,
        shape: BoxShape,
        short: bool,
        depth: usize,
        width: usize,
    }
);

kernel!(
    "reduce_columns",
    struct ColumnsKey {
        strips: Strips,
        depth: usize,
        block: usize,
        resident: usize,
        chunked: bool,
    }
);

/// Whether a thread takes all of a result's elements at once. Their number and the program alone decide, so a row's
/// bits are the same in any batch.
pub fn is_short(plan: &ReducePlan) -> bool {
    plan.reduced.count() <= SHORT.min(2 * SHORT / plan.program.bulk())
}

/// Of the widest input.
fn element_bytes(plan: &ReducePlan) -> usize {
    VECTOR_BYTES / program::vector(plan.program, None)
}

/// Whether results in x's order would be stored in scraps, at a cost that shows beside that of their elements.
fn scatters(chip: Chip, plan: &ReducePlan) -> bool {
    plan.kept.count() >= chip.least_scattered()
        && plan.reduced.count() * element_bytes(plan) < LINE_BYTES
        && Scraps::of(&plan.kept, OUT).is_some_and(|scraps| scraps.slow_stores(plan.out.dtype.size()))
}

/// The most neighbouring results that a thread can load and store as one.
fn vector(plan: &ReducePlan, outer: &[Axis<OPERANDS>], across: Axis<OPERANDS>) -> usize {
    let widest = program::vector(plan.program, None);
    // Results that are a fair share of the traffic must be stored as well as the elements are loaded.
    let stores_matter = plan.reduced.count() * vector_of([plan.out.dtype]) < 32 * widest;
    let most = match plan.reduction {
        _ if plan.walk() == Walk::Rows || across.strides[X] != 1 => 1,
        _ if is_short(plan) => widest.min(vector_of([plan.out.dtype])),
        // A thread's states must fit in its registers.
        Reduction::Fold(_) | Reduction::Mean => widest.min(4),
        // A costly state is worth more rows at a time.
        _ => (widest / 2).min(2).max(widest / 4),
    };
    let reduced = plan.reduced.axes();
    let is_aligned = |vector: usize, origin: Origin, operand: usize| {
        let others = strides(outer, operand).chain(strides(&reduced, operand).filter(|_| operand != OUT));
        across.strides[operand] != 1 || Access::of(origin, vector, 1, others) == Access::Aligned
    };
    let suits = |&vector: &usize| {
        let mut stored = (0..plan.program.inputs.len())
            .filter(|&input| matches!(plan.program.source(input), Source::Stored));
        across.extent.is_multiple_of(vector)
            && stored.all(|input| is_aligned(vector, plan.program.inputs[input], X + input))
            && (!stores_matter || is_aligned(vector, plan.out, OUT))
    };
    (1..=most.ilog2()).rev().map(|power| 1 << power).find(suits).unwrap_or(1)
}

pub unsafe fn run(cuda: &Cuda, plan: &ReducePlan, reduction: &'static str, value: DType) -> Result<()> {
    let (across, outer) =
        plan.kept.split_last().map_or((Axis::UNIT, &[][..]), |(&last, outer)| (last, outer));
    let operands = X + plan.program.inputs.len();
    let in_boxes = scatters(cuda.chip, plan) && Boxes::can_take(&plan.kept, plan.program);
    let vector = if in_boxes { 1 } else { vector(plan, outer, across) };
    let along = Axis {
        extent: across.extent / vector,
        strides: across.strides.map(|stride| stride * vector as isize),
    };
    let axes: ArrayVec<_, MAX_RANK> = outer.iter().copied().chain([along]).collect();
    let is_inner = |axis: &&Axis<OPERANDS>| axis.strides[X].abs() < plan.reduced.line.strides[X].abs();
    let stack = Stack {
        vectors: axes.iter().map(|axis| axis.extent).product(),
        slab: along.extent
            * outer.iter().rev().take_while(is_inner).map(|axis| axis.extent).product::<usize>(),
        height: plan.reduced.count(),
        bytes: vector * element_bytes(plan),
        bulk: plan.program.bulk(),
    };

    let reduced = plan.reduced.axes();
    // One element is aligned wherever it lies, and needs no step.
    let access = |origin, operand: usize, down: &[Axis<OPERANDS>]| {
        let step = if vector == 1 { 1 } else { across.strides[operand] };
        Access::of(origin, vector, step, strides(outer, operand).chain(strides(down, operand)))
    };
    let farthest = reach(plan.kept.iter().chain(&reduced), operands);
    let strips = Strips {
        reduction,
        expression: ProgramKey::new(plan.program, |origin, operand| access(origin, operand, &reduced)),
        value,
        out: plan.out.dtype,
        out_access: access(plan.out, OUT, &[]).unshifted(),
        wide: cuda.chip.is_wide(farthest.max(plan.kept.count()).max(stack.height)),
        rank: axes.len(),
        reduced_rank: reduced.len(),
        vector,
    };
    let columns = fields! {
        arguments: arguments(plan.program, plan.out),
        down: numbering(reduced, operands),
        steps: &across.strides[..operands],
        height: stack.height,
        divisor: plan.divisor,
    };
    let vectors = || fields! { across: numbering(axes, operands), vectors: stack.vectors };
    // SAFETY: the plan is valid.
    unsafe {
        if in_boxes {
            boxes(cuda, plan, strips, stack, fields! { columns })
        } else if is_short(plan) {
            short(cuda, strips, stack, fields! { columns, ..vectors() })
        } else {
            tall(cuda, strips, stack, fields! { columns, ..vectors() })
        }
    }
}

unsafe fn short(cuda: &Cuda, strips: Strips, stack: Stack, params: impl Param) -> Result<()> {
    let key = ShortKey { strips, depth: stack.height, width: cuda.chip.depth(stack.vectors, stack.width()) };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe {
        cuda.launch(&key, Grid::of(stack.vectors.div_ceil(key.width * THREADS)), key.strips.wide, params)
    }
}

unsafe fn boxes(
    cuda: &Cuda,
    plan: &ReducePlan,
    strips: Strips,
    stack: Stack,
    columns: impl Param,
) -> Result<()> {
    let (short, slots) = (is_short(plan), stack.slots(cuda.chip));
    let early = Pass::of(&plan.kept, X, plan.program.inputs[0].dtype.size());
    let boxes = Boxes::new(&plan.kept, strips.expression.operands(), early, plan.out.dtype.size(), slots);
    let (depth, width) = if short {
        (stack.height, slots.min(1 << stack.width().ilog2()))
    } else {
        (stack.depth(stack.height), 1)
    };
    let key = BoxesKey { strips, shape: boxes.shape(), short, depth, width };
    // SAFETY: these are the kernel's grid and parameters.
    unsafe { cuda.launch(&key, boxes.grid(), key.strips.wide, fields! { ..columns, boxes: boxes.param() }) }
}

unsafe fn tall(cuda: &Cuda, strips: Strips, stack: Stack, vectors: impl Param) -> Result<()> {
    let cut = StripCut::new(cuda.chip, stack);
    let StripCut { depth, block, resident, chunks, .. } = cut;
    let key = ColumnsKey { strips, depth, block, resident, chunked: chunks > 1 };
    let grid =
        Grid { threads: [cut.across, cut.layers * cut.slabs], ..Grid::of(cut.strips * chunks) }.check()?;
    let meeting = if key.chunked { cut.strips } else { 0 };
    let states = meeting * chunks * cut.width() * key.strips.vector;
    let needs = [(Zone::States, states * STATE_BYTES), (Zone::Counters, meeting * size_of::<u32>())];
    cuda.with_scratch(needs, |[states, counters]| {
        let params = fields! {
            ..vectors,
            chunk_height: cut.chunk_height,
            chunks,
            strip_width: cut.width(),
            strips: Divisor(cut.strips),
            layers: Divisor(cut.layers),
            states,
            counters,
        };
        // SAFETY: these are the kernel's grid and parameters.
        unsafe { cuda.launch(&key, grid, key.strips.wide, params) }
    })
}
