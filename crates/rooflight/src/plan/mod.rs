//! Plans: validated calls, with their axes sorted and merged, as back ends receive them.
//!
//! Everything here is pure and, but for a program's draws, lives on the stack. Strides are in elements, and come one
//! per operand in the order that each plan states.

#![cfg_attr(not(feature = "cuda"), allow(dead_code, unused_imports, reason = "only GPUs ask some questions"))]

mod axes;
mod functions;
mod paths;
mod program;
mod random;
mod reciprocal;
mod sample;

pub use axes::{Axes, Axis, Lines, Walk, advance};
pub use functions::{BinaryOp, CompareOp, UnaryOp};
pub(crate) use functions::{binary_functions, unary_functions};
pub use paths::{FIRST_UNIFORM, LaunchBounds, MAX_DRAWS, MAX_RESULTS, MAX_STATE, Model, PathsPlan, Yield};
pub use program::{
    Draw, Drawn, MAX_INPUTS, MAX_NODES, MAX_SCALARS, MAX_WORDS, Node, NodeId, Nodes, OPERANDS, Program,
    Results, Step, needed,
};
pub use random::{
    Distribution, PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS, Words, per_block, philox,
};
pub use reciprocal::reciprocal;
pub use sample::{FULL_WEIGHT, LEAST_TEMPERATURE, MAX_VOCABULARY, SamplePlan, Setting};

use crate::DType;

/// Where an operand starts: the address of the element whose indices are all 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub address: *mut u8,
    pub dtype: DType,
}

// SAFETY: an address is plain data. `Backend` states who may use it.
unsafe impl Send for Origin {}
// SAFETY: as for `Send`.
unsafe impl Sync for Origin {}

impl Origin {
    #[inline(always)]
    pub fn offset(self, elements: isize) -> Self {
        Self { address: self.address.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }
}

/// A one-dimensional operand that every line shares.
#[derive(Clone, Copy, Debug)]
pub struct Vector {
    pub origin: Origin,
    pub stride: isize,
}

/// The index of the output among a plan's strides.
pub const OUT: usize = 0;
/// The index of the main input among a plan's strides.
pub const X: usize = 1;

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

    /// An outer axis along which some input is dense although it is scattered along the lines. Such a map is a
    /// transposition, and wants tiles over both axes.
    pub fn transposed_axis(&self) -> Option<usize> {
        (1..=self.program.inputs.len())
            .filter(|&input| self.lines.line.strides[input].unsigned_abs() > 1)
            .find_map(|input| self.lines.outer.iter().rposition(|axis| axis.strides[input] == 1))
    }
}

/// An associative and commutative way to combine two elements. Min and max propagate NaN, and integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Prod,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The output has the input's dtype, or f32 for a half, or any integer dtype for an integer sum or product.
    Fold(Fold),
    Mean,
    Var,
    LogSumExp,
    /// The output is i64 or u32.
    ArgMin,
    ArgMax,
    /// Sampling at temperature 0: the argmax of floats, or all ones where the element there is not finite.
    Greedy,
}

impl Reduction {
    pub fn gives_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax | Self::Greedy)
    }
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

/// Running folds along lines. Dtypes are as for [`Reduction::Fold`].
#[derive(Debug)]
pub struct ScanPlan {
    pub out: Origin,
    pub x: Origin,
    pub fold: Fold,
    pub exclusive: bool,
    pub reverse: bool,
    /// Strides: out, x.
    pub lines: Lines<2>,
}

impl ScanPlan {
    /// The origins of out and x, and the line, turned so that the scan runs from its first element.
    #[inline]
    pub fn forwards(&self) -> ([Origin; 2], Axis<2>) {
        let (mut origins, mut line) = ([self.out, self.x], self.lines.line);
        if self.reverse {
            for (origin, stride) in origins.iter_mut().zip(&mut line.strides) {
                *origin = origin.offset((line.extent - 1) as isize * *stride);
                *stride = -*stride;
            }
        }
        (origins, line)
    }
}

#[derive(Debug)]
pub struct SoftmaxPlan {
    /// Has x's dtype, or f32 for a half.
    pub out: Origin,
    pub x: Origin,
    /// Bool or any float.
    pub mask: Option<Origin>,
    pub log: bool,
    /// Finite, of any sign.
    pub scale: f64,
    /// Positive and finite.
    pub softcap: Option<f64>,
    pub causal: Option<Causal>,
    /// Strides: out, x, mask, and the query's number as if it were an offset.
    pub lines: Lines<4>,
}

impl SoftmaxPlan {
    pub const MASK: usize = 2;
    pub const QUERY: usize = 3;

    /// The power of two in the scale that must wait until a line's maximum has been subtracted, or a logit could
    /// overflow. Until then the logits, and so a float mask, are divided by it.
    pub fn gain(&self) -> f64 {
        if self.scale.abs() <= 1.0 || self.softcap.is_some() {
            return 1.0;
        }
        let highest = if self.x.dtype == DType::F64 { f64::MAX_EXP } else { f32::MAX_EXP } - 1;
        let below = f64::from_bits(self.scale.to_bits() & f64::INFINITY.to_bits());
        (2.0 * below).min(2f64.powi(highest))
    }

    /// Causal lines differ in what they show, so on a GPU they never share a vector.
    pub fn walk(&self) -> Walk {
        if self.causal.is_some() { Walk::Rows } else { self.lines.walk() }
    }
}

/// Query `i` sees the last `window` keys before key `i + first_end`, of those that exist.
#[derive(Clone, Copy, Debug)]
pub struct Causal {
    pub first_end: isize,
    /// From 1 to the number of keys.
    pub window: usize,
}

#[derive(Debug)]
pub struct NormPlan {
    /// Has x's dtype.
    pub out: Origin,
    pub x: Origin,
    /// With one, it is the sum that is normalised.
    pub residual: Option<Residual>,
    /// Any float dtype. With none, the weight is 1.
    pub weight: Option<Vector>,
    pub bias: Option<Vector>,
    /// Layer norm, not RMS norm.
    pub centred: bool,
    /// Finite, and not negative.
    pub eps: f64,
    pub weight_offset: f64,
    /// Strides: out, x, the addend and the sum. With no residual, the last two are x's.
    pub lines: Lines<4>,
}

impl NormPlan {
    pub const ADDEND: usize = 2;
    pub const SUM: usize = 3;
}

/// `sum = x + addend`, in x's dtype. The sum is a second output, and either output may be either input.
#[derive(Clone, Copy, Debug)]
pub struct Residual {
    pub addend: Origin,
    pub sum: Origin,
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
    /// The tables' width. It may be 0, and is at most half of a line.
    pub pairs: usize,
    pub interleaved: bool,
    /// A line is the features of one head of one token. Strides: out, x, cos, sin, positions; along the line,
    /// those of the tables step from pair to pair.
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
    pub draw: Draw,
    /// Strides: out, and the row-major index as if it were an offset, whose stride along a line is 1.
    pub lines: Lines<2>,
}

impl RandomPlan {
    pub const INDEX: usize = 1;
}
