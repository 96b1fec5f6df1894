//! The steps of the ops that go by an index.

use super::folds::{Fold, Reduction};
use super::functions::BinaryOp::{Add, Divide, Maximum, Minimum, Multiply, Subtract};
use super::functions::CompareOp::{self, Equal, Less, LessEqual};
use super::functions::UnaryOp;
use super::program::Program;
use super::step::{NodeId, Step};
use crate::{DType, Scalar};

fn push_compare(program: &mut Program, op: CompareOp, a: NodeId, b: NodeId) -> NodeId {
    program.push(Step::Compare(op, a, b), DType::Bool)
}

/// The narrowest dtype of an index that can count to twice `extent`.
pub fn counting_to(extent: usize) -> DType {
    if extent <= 1 << 30 { DType::I32 } else { DType::I64 }
}

/// Any integers, as indices into a table of `extent`.
pub fn push_index(program: &mut Program, index: NodeId, extent: usize) -> NodeId {
    match program.dtype_of(index) {
        DType::U64 => {
            // The highest must not wrap round to -1.
            let past = program.push_constant(extent, DType::U64);
            let index = program.push_binary(Minimum, index, past);
            program.push_converted(index, DType::I64)
        }
        DType::U32 | DType::I64 => program.push_converted(index, DType::I64),
        _ => program.push_converted(index, counting_to(extent)),
    }
}

/// The element of each row of `values` that [`Step::Take`] would load at an index for that row, were they stored.
/// It adds one input, which must count along a row of `extent`.
pub fn push_picked(program: &mut Program, values: NodeId, index: NodeId, extent: usize) -> NodeId {
    let (dtype, wide) = (program.dtype_of(values).compute(), program.dtype_of(index));
    let step = program.nodes[usize::from(values)].step;
    let [zero, past] = [0, extent].map(|value| program.push_constant(value, wide));
    let is_negative = push_compare(program, Less, index, zero);
    let from_end = program.push_binary(Add, index, past);
    let index = program.push_select(is_negative, from_end, index);
    let sides = [push_compare(program, LessEqual, zero, index), push_compare(program, Less, index, past)];
    let in_range = program.push_binary(Minimum, sides[0], sides[1]);

    let index = program.push_converted(index, counting_to(extent));
    let position = program.push_count(counting_to(extent));
    let is_chosen = push_compare(program, Equal, position, index);
    let [lowest, missing] = Scalar::ends_of(dtype).map(|value| program.push_constant(value, dtype));
    let mut pick = |values| {
        let alone = program.push_select(is_chosen, values, lowest);
        program.push_reduction(Reduction::Fold(Fold::Max), alone, extent as f64, dtype)
    };
    let picked = match step {
        // Picked while the row is measured, it takes no stage of its own.
        Step::Normalise { measure, x, log } => {
            let x = pick(x);
            program.push(Step::Normalise { measure, x, log }, dtype)
        }
        _ => pick(values),
    };
    program.push_select(in_range, picked, missing)
}

/// NumPy's `interp` at `x`, or its `slope` just past there. The tables are inputs of floats, with so many entries.
pub fn push_interpolated(
    program: &mut Program,
    x: NodeId,
    [knots, values]: [u8; 2],
    extent: usize,
    slope: bool,
) -> NodeId {
    let (dtype, counting) = (program.dtype_of(x).compute(), counting_to(extent));
    let entry = |program: &mut Program, table: u8, index: NodeId| {
        let entry = program.push(Step::Take(table, index), program.inputs[usize::from(table)].dtype);
        program.push_converted(entry, dtype)
    };
    let [mut left, last] = [0, extent - 1].map(|index| program.push_constant(index, counting));
    let ahead = |program: &mut Program, index: NodeId, step: usize| {
        let step = program.push_constant(step, counting);
        let index = program.push_binary(Add, index, step);
        program.push_binary(Minimum, index, last)
    };
    // A binary search for the last knot that is not past x.
    for bit in (0..extent.next_power_of_two().ilog2()).rev() {
        let probe = ahead(program, left, 1 << bit);
        let knot = entry(program, knots, probe);
        let is_reached = push_compare(program, LessEqual, knot, x);
        left = program.push_select(is_reached, probe, left);
    }
    let right = ahead(program, left, 1);
    let [x0, x1, y0, y1] = [(knots, left), (knots, right), (values, left), (values, right)]
        .map(|(table, index)| entry(program, table, index));
    let (between, flat, is_before) = if slope {
        let [rise, width] =
            [(y1, y0), (x1, x0)].map(|(end, start)| program.push_binary(Subtract, end, start));
        (program.push_binary(Divide, rise, width), program.push_constant(0, dtype), Less)
    } else {
        (push_between(program, x, [x0, x1], [y0, y1]), y0, LessEqual)
    };
    let ends = [push_compare(program, is_before, x, x0), push_compare(program, Equal, left, right)];
    let is_flat = program.push_binary(Maximum, ends[0], ends[1]);
    program.push_select(is_flat, flat, between)
}

/// The line through two points, at an `x` between them.
fn push_between(program: &mut Program, x: NodeId, [x0, x1]: [NodeId; 2], [y0, y1]: [NodeId; 2]) -> NodeId {
    let dtype = program.dtype_of(x).compute();
    let [half, one, infinity] = [0.5, 1.0, f64::INFINITY].map(|value| program.push_constant(value, dtype));
    let mut apply = |op, a, b| program.push_binary(op, a, b);
    let (width, gone, rise) = (apply(Subtract, x1, x0), apply(Subtract, x, x0), apply(Subtract, y1, y0));
    let share = apply(Divide, gone, width);
    let risen = apply(Multiply, share, rise);
    let usual = apply(Add, y0, risen);
    let witness = apply(Add, usual, width);

    // Where a difference is infinite, a weighted mean may still be right.
    // The minimum changes nothing, but keeps a Vulkan driver from subtracting first and halving afterwards.
    let [x, x0, x1] = [x, x0, x1].map(|value| {
        let halved = apply(Multiply, value, half);
        apply(Minimum, halved, infinity)
    });
    let (width, gone, to_go) = (apply(Subtract, x1, x0), apply(Subtract, x, x0), apply(Subtract, x1, x));
    let rest = apply(Divide, to_go, width);
    let (forward, backward) = (apply(Divide, gone, width), apply(Subtract, one, rest));
    let is_bounded = push_compare(program, Less, gone, infinity);
    let share = program.push_select(is_bounded, forward, backward);
    let mut apply = |op, a, b| program.push_binary(op, a, b);
    let rest = apply(Subtract, one, share);
    let (first, second) = (apply(Multiply, rest, y0), apply(Multiply, share, y1));
    let careful = apply(Add, first, second);

    let size = program.push(Step::Unary(UnaryOp::Abs, witness), dtype);
    let is_sound = push_compare(program, Less, size, infinity);
    program.push_select(is_sound, usual, careful)
}
