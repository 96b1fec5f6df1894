//! Plans: validated calls, with their axes sorted and merged, as back ends receive them.
//!
//! Everything here is pure and, but for a long program, lives on the stack. Strides are in elements, and come one
//! per operand in the order that each plan states.

#![cfg_attr(not(feature = "cuda"), allow(dead_code, unused_imports, reason = "only GPUs ask some questions"))]

mod axes;
mod bins;
mod compact;
mod count;
mod folds;
mod functions;
mod indexing;
mod norm;
mod origin;
mod output_line;
mod paths;
mod program;
mod random;
mod reciprocal;
mod rows;
mod sample;
mod scan;
mod segments;
mod sinks;
mod sobol;
mod softmax;
mod stages;
mod step;
mod tables;
mod top_k;
mod variates;

pub use axes::{Axes, Axis, Lines, Strides, Walk, advance};
#[cfg(feature = "wgsl")]
pub use bins::RoughPlace;
pub use bins::{EdgeFormat, EvenBins};
pub use compact::CompactPlan;
pub use count::{CountPlan, MAX_BINS};
pub use folds::{Fold, Reduction};
pub use functions::{BinaryOp, CompareOp, UnaryOp};
pub(crate) use functions::{binary_functions, unary_functions};
pub use indexing::{counting_to, push_index, push_interpolated, push_picked};
pub use norm::{NormPlan, Normalising, Residual, Vector};
pub use origin::{OUT, Origin, X};
pub use output_line::OutputLine;
pub use paths::{
    FIRST_UNIFORM, IndexCheck, LaunchBounds, MAX_DRAWS, MAX_MIXED, MAX_MODEL_WORDS, MAX_RESULTS, MAX_STATE,
    Model, POINT_BASE, POINT_DIGITS, PathsPlan, PointDigits, Results, Yield,
};
pub use program::{
    Drawn, MAX_INPUTS, MAX_NODES, MAX_WORDS, OPERANDS, Program, RandomInput, SPARE_INPUTS, Source, SourceKey,
};
pub use random::{
    Distribution, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, Words, per_block, philox,
};
pub use reciprocal::reciprocal;
pub use rows::{Causal, MAX_OUTPUTS, Output, Per, ROW_OPERANDS, RowsPlan, operand_of_output};
pub use sample::{
    FIRST_HEAT_BLOCK, FULL_WEIGHT, HEAT, LEAST_TEMPERATURE, MAX_VOCABULARY, SamplePlan, Setting, race_seed,
};
pub use scan::{Factor, Initial, Running, ScanPlan};
pub use segments::{Segments, SegmentsPlan};
pub use sinks::{push_sunk, push_with_sinks};
pub use sobol::{SOBOL_BITS, Scramble, SobolPlan};
pub use softmax::{Logits, SoftmaxPlan, VANISHED, push_unlogged};
#[cfg(feature = "wgsl")]
pub use stages::Life;
pub use stages::Stages;
pub use step::{Measure, Node, NodeId, Nodes, Slot, Step, needed, needed_after};
pub use tables::{CURVE_HEADER, MIXED_GROUP, Placed, Tables};
pub use top_k::{MAX_K, TopKPlan, most_kept};
pub use variates::{MOST_ATTEMPTS, VARIATE_COST, Variate};

use crate::DType;

/// `out = program(inputs)`, element by element.
#[derive(Debug)]
pub struct MapPlan<'a> {
    pub out: Origin,
    pub program: &'a Program,
    /// Strides: out, then each input. Lines run along the output's finest axis.
    pub lines: Lines<OPERANDS>,
}

impl MapPlan<'_> {
    /// The output, then the inputs.
    pub fn operands(&self) -> impl Iterator<Item = Origin> {
        [self.out].into_iter().chain(self.program.inputs.iter().copied())
    }

    /// See [`transposed_axis`].
    pub fn transposed_axis(&self) -> Option<usize> {
        transposed_axis(self.program, &self.lines)
    }
}

/// An outer axis along which some input is dense although it is scattered along the lines. Such a map is a
/// transposition, and wants tiles over both axes.
pub fn transposed_axis<const N: usize>(program: &Program, lines: &Lines<N>) -> Option<usize> {
    (1..=program.inputs.len())
        .filter(|&input| lines.line.strides[input].unsigned_abs() > 1)
        .filter(|&input| !matches!(program.source(input - X), Source::Table { .. }))
        .find_map(|input| lines.outer.iter().rposition(|axis| axis.strides[input] == 1))
}

#[derive(Debug)]
pub struct ReducePlan<'a> {
    pub out: Origin,
    /// Gives the elements. Its first input, x, is the one whose order in memory the axes follow.
    pub program: &'a Program,
    pub reduction: Reduction,
    /// What a mean or a variance divides its sum by. It may be 0.
    pub divisor: f64,
    /// One point per result. Strides: out, then each input.
    pub kept: Axes<OPERANDS>,
    /// The elements of one result, with the same operands. For the arg forms their order is the index.
    pub reduced: Lines<OPERANDS>,
}

impl ReducePlan<'_> {
    pub fn walk(&self) -> Walk {
        Walk::of(&self.kept, &self.reduced.line)
    }

    /// The dtype of the elements. Those that are computed are not rounded to a half.
    pub fn element(&self) -> DType {
        self.program.plain().map_or(self.program.dtype().compute(), |x| x.dtype)
    }
}

#[derive(Debug)]
pub struct RopePlan {
    /// Has x's dtype.
    pub out: Origin,
    pub x: Origin,
    /// Each of any float dtype.
    pub cos: Origin,
    pub sin: Origin,
    pub positions: Option<Positions>,
    /// It may be 0, and is at most half of a line.
    pub pairs: usize,
    pub interleaved: bool,
    /// Whether the tables have an entry for each feature that turns, and not one for each pair.
    pub per_feature: bool,
    /// Whether the sines count as their negatives, and the two of a pair change places.
    pub inverse: bool,
    /// A line is the features of one head of one token. Strides: out, x, cos, sin, positions; along the line,
    /// those of the tables step from entry to entry.
    pub lines: Lines<5>,
}

impl RopePlan {
    pub const COS: usize = 2;
    pub const SIN: usize = 3;
    pub const POSITION: usize = 4;
}

/// Each token's row in the tables.
#[derive(Clone, Copy, Debug)]
pub struct Positions {
    /// Any integer dtype.
    pub origin: Origin,
    /// A position outside `0..rows` must read nothing.
    pub rows: usize,
    /// From one row to the next, in cos and in sin.
    pub row_strides: [isize; 2],
}

#[derive(Debug)]
pub struct RandomPlan {
    pub out: Origin,
    /// The output takes the stream from its first element on. The last one's number fits too.
    pub draw: RandomInput,
    /// Strides: out, and the row-major index as if it were an offset, whose stride along a line is 1.
    pub lines: Lines<2>,
}

impl RandomPlan {
    pub const INDEX: usize = 1;
}
