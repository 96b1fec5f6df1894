//! Bricks for the families that combine the elements of each line.

use arrayvec::ArrayVec;

use super::packing::{Bricks, Operand};
use crate::DType;
use crate::cpu::parallel;
use crate::cpu::simd::Isa;
use crate::cpu::tuning::{
    BRICK_LINE, BRICK_LINES, BURST_BYTES, NARROW_COLUMNS, PACKED_ROW, SHORT_LINE, SMALL_TILE, TILE,
};
use crate::plan::{Axis, Lines, OUT, Origin, Walk};

/// Whether bricks serve these lines of `dtype` better than tiles do. The output has `written` elements for each.
#[inline(always)]
pub fn suit_lines<const N: usize>(outer: &[Axis<N>], line: &Axis<N>, dtype: DType, written: usize) -> bool {
    let ([.., _, inner], length @ 2..=BRICK_LINE) = (outer, line.extent) else { return false };
    let is_small = inner.extent * length < SMALL_TILE;
    let is_cramped = match Walk::of(outer, line) {
        Walk::Columns => is_small || inner.extent * dtype.compute().size() < NARROW_COLUMNS,
        Walk::Rows => is_small && length < PACKED_ROW,
    };
    // A tile would write a little of many cache lines.
    let is_turned = outer.iter().any(|axis| axis.strides[OUT].abs() < inner.strides[OUT].abs())
        && (length <= SHORT_LINE || written > 1 && line.strides[OUT].abs() > 1);
    (is_cramped || is_turned) && outer.iter().map(|axis| axis.extent).product::<usize>() * length > TILE
}

/// Gives `work` each brick, as lines with one outer axis and the origins of the output and the inputs.
///
/// Rows stay rows, so a dense one keeps its bits. Each element causes `bytes` of traffic.
pub unsafe fn for_each_of_lines<const N: usize>(
    isa: Isa,
    (outer, line): (&[Axis<N>], &Axis<N>),
    (out, written): (Origin, usize),
    inputs: &[Origin],
    bytes: usize,
    work: &(dyn Fn(Lines<N>, &[Origin]) + Sync),
) {
    let operands: ArrayVec<_, N> = ([&out].into_iter().chain(inputs).zip(line.strides).enumerate())
        .map(|(number, (&origin, step))| Operand {
            origin,
            length: if number == OUT { written } else { line.extent },
            step,
            is_written: number == OUT,
        })
        .collect();
    // A brick is too small for its own work to be shared out again.
    let most = (TILE / line.extent).max(BRICK_LINES).min((BURST_BYTES - 1) / (line.extent * bytes));
    let bricks = Bricks::new(outer, &operands, Walk::of(outer, line), most.max(1));
    let traffic =
        (outer.iter().map(|axis| axis.extent).product::<usize>() * line.extent).saturating_mul(2 * bytes);
    parallel::for_each(bricks.cut.bricks(), traffic, &|numbers| {
        bricks.visit(isa, numbers, &mut |points, places| {
            let (mut lines, mut across) = (Lines::default(), Axis { extent: points, strides: [0; N] });
            lines.line = Axis { extent: line.extent, ..across };
            for (operand, place) in places.iter().enumerate() {
                (lines.line.strides[operand], across.strides[operand]) = (place.along, place.across);
            }
            lines.outer.extend((points > 1).then_some(across));
            work(lines, &places.iter().map(|place| place.origin).collect::<ArrayVec<_, N>>());
        })
    });
}
