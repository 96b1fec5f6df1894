//! The host's side of `space.cuh`.

use super::params::{ArrayOf, Param, Writer, fields};
use crate::plan::{Axis, reciprocal};

pub struct Divisor(pub usize);

impl Param for Divisor {
    fn write(&self, writer: &mut impl Writer) {
        let (multiplier, shift) = reciprocal(self.0 as u64, if writer.wide() { 64 } else { 32 });
        fields! { value: self.0, multiplier, shift: u64::from(shift) }.write(writer);
    }
}

/// The rank of the `Space` for these axes. C++ has no empty arrays.
pub fn rank<const N: usize>(axes: &[Axis<N>]) -> usize {
    axes.len().max(1)
}

/// A `Space` of `rank(axes)` axes, with the strides of the first `operands`.
pub fn space<const N: usize>(axes: &[Axis<N>], operands: usize) -> impl Param {
    space_of(axes, axes.is_empty().then_some(1), operands)
}

/// `Vectors` of rank `outer.len() + 1`, with `per_line` on each line.
pub fn vectors<const N: usize>(
    outer: &[Axis<N>],
    line: &Axis<N>,
    per_line: usize,
    operands: usize,
) -> impl Param {
    let space = space_of(outer, Some(per_line), operands);
    fields! { space, length: line.extent, steps: &line.strides[..operands] }
}

/// `innermost` is the extent of one more axis, with strides of 0.
fn space_of<const N: usize>(outer: &[Axis<N>], innermost: Option<usize>, operands: usize) -> impl Param {
    let axes = (outer.iter().map(|axis| (axis.extent, &axis.strides)))
        .chain(innermost.map(|extent| (extent, const { &[0; N] })));
    let count: usize = axes.clone().map(|(extent, _)| extent).product();
    let axes = axes.map(move |(extent, strides)| {
        fields! { extent: Divisor(extent), strides: &strides[..operands] }
    });
    fields! { count, axes: ArrayOf(axes) }
}
