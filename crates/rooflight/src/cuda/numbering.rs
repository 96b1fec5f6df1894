//! The host's side of `numbering.cuh`.

use arrayvec::ArrayVec;

use super::params::{ArrayOf, Param, Writer, fields};
use super::space::Divisor;
use crate::MAX_RANK;
use crate::plan::Axis;

struct Numbering<const N: usize> {
    axes: ArrayVec<Axis<N>, MAX_RANK>,
    operands: usize,
}

impl<const N: usize> Param for Numbering<N> {
    fn write(&self, writer: &mut impl Writer) {
        let axes = self.axes.iter().enumerate().map(|(number, axis)| {
            let inner = &self.axes[number + 1..];
            let rewound = move |operand: usize| {
                inner.first().map_or(0, |next| next.strides[operand] * next.extent as isize)
            };
            let jumps = (0..self.operands).map(move |operand| axis.strides[operand] - rewound(operand));
            fields! { points: Divisor(inner.iter().map(|axis| axis.extent).product()), jumps: ArrayOf(jumps) }
        });
        fields! { axes: ArrayOf(axes) }.write(writer);
    }
}

/// Of at least one axis, with the strides of the first `operands`.
pub fn numbering<const N: usize>(axes: ArrayVec<Axis<N>, MAX_RANK>, operands: usize) -> impl Param {
    Numbering { axes, operands }
}

/// The farthest that any of the first `operands` gets from its origin, in elements.
pub fn reach<'a, const N: usize>(axes: impl Iterator<Item = &'a Axis<N>> + Clone, operands: usize) -> usize {
    let of = |operand: usize| {
        axes.clone().map(|axis| (axis.extent - 1) * axis.strides[operand].unsigned_abs()).sum()
    };
    (0..operands).map(of).max().unwrap_or(0)
}
