//! Programs over whole rows.

use arrayvec::ArrayVec;

use super::axes::Lines;
use super::origin::{OUT, Origin};
use super::program::{MAX_INPUTS, Program};
use super::step::NodeId;

pub const MAX_OUTPUTS: usize = 8;
pub const ROW_OPERANDS: usize = MAX_INPUTS + MAX_OUTPUTS;

/// What an output has one value for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Per {
    /// Its node may be any, even one that is the same all along a row.
    Element,
    /// Its node is the same all along a row, and its stride along one is 0.
    Row,
    /// The sum of a float over all rows, or the `mean`. Its strides from row to row are 0. The order of the sum may
    /// depend on the plan, but not on the chip or the threads. It adds at most 128 values one after another in f32.
    Column { mean: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// Its dtype computes in the same type as the node's.
    pub origin: Origin,
    pub node: NodeId,
    pub per: Per,
}

/// A program with statistics, or with several outputs.
///
/// A row's results must have the same bits in any batch, if its inputs are dense. So how a row is cut may depend on its
/// length, the nodes, the dtypes and `per_row`, but not on the other strides. An output per element may be the very
/// elements of any input that is no table. The other outputs overlap nothing.
#[derive(Debug)]
pub struct RowsPlan<'a> {
    /// Its first input is the one whose order in memory the outer axes follow.
    pub program: &'a Program,
    pub outputs: ArrayVec<Output, MAX_OUTPUTS>,
    /// A bit for each input that by its shape has one value for a row.
    pub per_row: u32,
    /// A line is a row. Where only elements are computed, from no statistic, it is as long as the strides allow.
    /// Strides: the first output, each input, and the other outputs.
    pub lines: Lines<ROW_OPERANDS>,
    pub visible: Option<Visible>,
}

impl RowsPlan<'_> {
    /// An output's number among the strides.
    pub fn operand_of(&self, output: usize) -> usize {
        operand_of_output(self.program, output)
    }

    pub fn operands(&self) -> usize {
        self.program.inputs.len() + self.outputs.len()
    }
}

/// See [`RowsPlan::operand_of`].
pub fn operand_of_output(program: &Program, output: usize) -> usize {
    if output == 0 { OUT } else { program.inputs.len() + output }
}

/// Query `i` sees the last `window` keys before key `i + first_end`, of those that exist.
#[derive(Clone, Copy, Debug)]
pub struct Causal {
    pub first_end: isize,
    /// From 1 to the number of keys.
    pub window: usize,
}

/// Says that no result depends on the stored elements that a row's query does not see, so they need not be loaded.
#[derive(Clone, Copy, Debug)]
pub struct Visible {
    /// The operand that counts the queries.
    pub query: usize,
    pub causal: Causal,
}
