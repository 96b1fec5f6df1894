//! The host's side of kernels whose vectors lie across the lines.

use super::access::{Access, strides};
use super::params::Param;
use super::prelude::Constant;
use super::space::vectors;
use super::tuning::{Chip, vector_for_lines};
use crate::plan::{Axis, Origin};

/// Lines side by side along the innermost of their outer axes.
pub struct Columns<'a, const N: usize> {
    outer: &'a [Axis<N>],
    across: Axis<N>,
    pub vector: usize,
    pub height: usize,
}

/// The constants that `Vectors` across columns need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ColumnShape {
    pub wide: bool,
    rank: usize,
    vector: usize,
    depth: usize,
}

impl Constant for ColumnShape {
    fn declare(&self, _: &str, prelude: &mut String) {
        self.wide.declare("wide", prelude);
        for (name, value) in [("rank", self.rank), ("vector", self.vector), ("depth", self.depth)] {
            value.declare(name, prelude);
        }
    }
}

impl<'a, const N: usize> Columns<'a, N> {
    pub fn new(outer: &'a [Axis<N>], height: usize, widest_vector: usize) -> Self {
        let (&across, outer) = outer.split_last().expect("a plan walks columns only across an outer axis");
        Self { outer, across, vector: vector_for_lines(widest_vector, across.extent), height }
    }

    fn per_line(&self) -> usize {
        self.across.extent.div_ceil(self.vector)
    }

    /// The number of vectors across all the columns.
    pub fn vectors(&self) -> usize {
        self.outer.iter().map(|axis| axis.extent).product::<usize>() * self.per_line()
    }

    pub fn shape(&self, chip: Chip, depth: usize) -> ColumnShape {
        let wide = chip.is_wide(self.vectors().max(self.height));
        ColumnShape { wide, rank: self.outer.len() + 1, vector: self.vector, depth }
    }

    /// `down` is the operand's strides down the columns.
    pub fn access(&self, origin: Origin, operand: usize, down: impl IntoIterator<Item = isize>) -> Access {
        Access::of(
            origin,
            self.vector,
            self.across.strides[operand],
            strides(self.outer, operand).chain(down),
        )
    }

    /// The `Vectors` across the columns, with the strides of the first `operands`.
    pub fn across(&self, operands: usize) -> impl Param {
        vectors(self.outer, &self.across, self.per_line(), operands)
    }
}
