//! Long columns that neither tiles nor bricks serve are copied to the output first, and then worked on in place.
//!
//! That is a second pass, but both move whole cache lines.

use arrayvec::ArrayVec;

use super::host::Cpu;
use super::map;
use super::tuning::{BRICK_LINE, SHORT_LINE};
use crate::MAX_RANK;
use crate::plan::{Lines, MapPlan, OUT, Origin, Program, Strides, Walk, X};

/// Copies `x` if that suits these lines, and then gives them as they lie in the output, for every operand.
#[inline(always)]
pub unsafe fn into_output(cpu: &Cpu, out: Origin, x: Origin, lines: &Lines<4>) -> Option<Lines<4>> {
    let (Lines { outer, line }, [.., next, inner]) = (lines, &lines.outer[..]) else { return None };
    if line.extent <= BRICK_LINE
        || lines.walk() == Walk::Rows
        || out.dtype != x.dtype
        || out.address == x.address
    {
        return None;
    }
    let is_turned = line.strides[OUT].abs() > 1
        && outer.iter().any(|axis| axis.strides[OUT].abs() < inner.strides[OUT].abs());
    // Gaps in x part the columns that are neighbours in the output.
    let is_parted = inner.extent <= SHORT_LINE
        && next.strides[OUT] == inner.extent as isize * inner.strides[OUT]
        && next.strides[X].abs() < line.strides[X].abs();
    (is_turned || is_parted).then(|| copy(cpu, out, x, lines))
}

#[inline(never)]
unsafe fn copy(cpu: &Cpu, out: Origin, x: Origin, lines: &Lines<4>) -> Lines<4> {
    let (axes, mut program) = (lines.axes(), Program::default());
    let shape: ArrayVec<_, MAX_RANK> = axes.iter().map(|axis| axis.extent).collect();
    program.push_input(x);
    let (mut plan, mut reordered) =
        (MapPlan { out, program: &program, lines: Lines::default() }, Lines::default());
    plan.lines.lay_elementwise(
        &shape,
        Strides { operands: 2, of: |operand: usize, axis: usize| axes[axis].strides[operand] },
    );
    map::run(cpu, &plan);
    reordered.lay_rows(
        &shape,
        Strides { operands: 4, of: |_, axis: usize| axes[axis].strides[OUT] },
        axes.len() - 1,
    );
    reordered
}
