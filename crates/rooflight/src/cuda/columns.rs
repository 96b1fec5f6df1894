//! The host's side of kernels whose vectors lie across the lines.

use super::Cuda;
use super::access::{Access, strides};
use super::kernel::{Constant, Grid};
use super::params::Params;
use super::rows::STATE_BYTES;
use super::scratch::Zone;
use super::tuning::{Chip, ColumnCut, vector_for_lines};
use crate::Result;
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

    pub fn has_whole_vectors(&self) -> bool {
        self.across.extent.is_multiple_of(self.vector)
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

    /// Runs `launch` with the scratch of a fold.
    pub fn with_scratch(
        &self,
        cuda: &Cuda,
        cut: ColumnCut,
        launch: impl FnOnce(Grid, [u64; 2]) -> Result<()>,
    ) -> Result<()> {
        let grid = Grid { blocks: cut.strips * cut.chunks, threads: [cut.across, cut.layers], cluster: None }
            .check()?;
        let strips = if cut.chunks > 1 { cut.strips } else { 0 };
        let states = strips * cut.chunks * cut.across * self.vector;
        let needs = [(Zone::States, states * STATE_BYTES), (Zone::Counters, strips * size_of::<u32>())];
        cuda.with_scratch(needs, |scratch| launch(grid, scratch))
    }
}

impl Params {
    /// The `Vectors` across the columns, with the strides of the first `operands`.
    pub fn across<const N: usize>(&mut self, columns: &Columns<'_, N>, operands: usize) -> &mut Self {
        self.vectors(columns.outer, columns.across, columns.per_line(), operands)
    }

    pub fn columns<const N: usize>(
        &mut self,
        columns: &Columns<'_, N>,
        operands: usize,
        cut: ColumnCut,
        scratch: [u64; 2],
    ) -> &mut Self {
        self.across(columns, operands).count(columns.height).count(cut.chunk_height).count(cut.chunks);
        self.divisor(cut.strips).all(&scratch)
    }
}
