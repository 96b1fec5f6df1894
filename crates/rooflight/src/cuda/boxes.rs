//! The host's side of `boxes.cuh`.

use super::kernel::Grid;
use super::numbering::numbering;
use super::params::{ArrayOf, Param, fields};
use super::prelude::Constant;
use super::space::Divisor;
use super::tuning::{BOX_AXES, BoxCut, Pass, PerBoxAxis};
use crate::plan::{Axis, OPERANDS, OUT, Program, advance};

/// An input of fewer elements stays in the first cache, in whatever order it is read.
pub const LEAST_TURNED: usize = 1024;

/// With more of either, a kernel's parameters might not fit.
const MOST_OPERANDS: usize = 5;
const MOST_WORDS: usize = 64;
/// The operands', a cell and the coordinates.
const OFFSETS: usize = MOST_OPERANDS + 2;
/// A guard bit above all the coordinates, which a slot with no point takes away.
const NO_POINT: usize = 1 << 30;

pub struct Boxes {
    /// Each with the strides of all the offsets.
    axes: PerBoxAxis<Axis<OFFSETS>>,
    operands: usize,
    guards: usize,
    cut: BoxCut,
}

/// The constants that `boxes.cuh` needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BoxShape {
    slots: usize,
    cells: usize,
}

impl Constant for BoxShape {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.slots.declare("slots", prelude);
        self.cells.declare("cells", prelude);
    }
}

impl Boxes {
    pub fn can_take(axes: &[Axis<OPERANDS>], program: &Program) -> bool {
        axes.len() <= BOX_AXES && program.inputs.len() < MOST_OPERANDS && program.word_count() <= MOST_WORDS
    }

    /// The late pass follows the output, whose elements have this `size`.
    pub fn new(axes: &[Axis<OPERANDS>], operands: usize, early: Pass, size: usize, slots: usize) -> Self {
        let extents: PerBoxAxis<_> = axes.iter().map(|axis| axis.extent).collect();
        let cut = BoxCut::new(&extents, early, Pass::of(axes, OUT, size), slots);
        let (mut unit, mut guards) = (1, NO_POINT);
        let widened = |((axis, side), pitch): ((&Axis<OPERANDS>, &usize), usize)| {
            let mut strides = [0; OFFSETS];
            strides[..operands].copy_from_slice(&axis.strides[..operands]);
            (strides[operands], strides[operands + 1]) = (pitch as isize, unit as isize);
            // A slot may reach past the side by less than as much again.
            let guard = unit * (2 * side - 1).next_power_of_two();
            (unit, guards) = (2 * guard, guards | guard);
            Axis { extent: axis.extent, strides }
        };
        let axes = axes.iter().zip(&cut.sides).zip(cut.pitches()).map(widened).collect();
        Self { axes, operands, guards, cut }
    }

    pub fn trimmed(self) -> Self {
        Self { cut: self.cut.trimmed(), ..self }
    }

    pub fn shape(&self) -> BoxShape {
        BoxShape { slots: self.cut.slots, cells: self.cut.cells() }
    }

    fn count(&self, axis: usize) -> usize {
        self.axes[axis].extent.div_ceil(self.cut.sides[axis])
    }

    pub fn grid(&self) -> Grid {
        Grid::of((0..self.axes.len()).map(|axis| self.count(axis)).product())
    }

    pub fn param(&self) -> impl Param {
        // Boxes that share sectors should run at much the same time.
        let mut order = self.cut.late.order.clone();
        order.sort_by_key(|&axis| if self.cut.sides[axis] > 1 { self.count(axis) } else { usize::MAX });
        let axes = order.into_iter().map(|number| {
            let (axis, side, count) = (&self.axes[number], self.cut.sides[number], self.count(number));
            let unit = axis.strides[self.operands + 1] as usize;
            fields! {
                count: Divisor(count),
                end: (side - 1) * unit,
                last_end: (axis.extent - (count - 1) * side - 1) * unit,
                strides: ArrayOf(axis.strides[..self.operands].iter().map(move |stride| stride * side as isize)),
            }
        });
        fields! {
            axes: ArrayOf(axes),
            guards: self.guards,
            early: self.pass(&self.cut.early),
            late: self.pass(&self.cut.late),
        }
    }

    fn pass(&self, pass: &Pass) -> impl Param {
        let (threads, offsets) = (pass.threads(&self.cut.sides), self.operands + 2);
        let axes = pass.order.iter().rev().map(|&axis| Axis { extent: threads[axis], ..self.axes[axis] });
        let turns = pass.order.iter().map(|&axis| Axis {
            extent: self.cut.sides[axis].div_ceil(threads[axis]),
            strides: self.axes[axis].strides.map(|stride| stride * threads[axis] as isize),
        });
        let turns: PerBoxAxis<_> = turns.rev().collect();
        let slots = (0..self.cut.slots).map(move |number| {
            let mut slot = [0; OFFSETS];
            if advance(&mut slot, &turns, number) > 0 {
                slot[offsets - 1] = NO_POINT as isize;
            }
            ArrayOf(slot.into_iter().take(offsets))
        });
        fields! {
            threads: numbering(axes.collect(), offsets),
            thread_count: threads.iter().product::<usize>(),
            slots: ArrayOf(slots),
        }
    }
}
