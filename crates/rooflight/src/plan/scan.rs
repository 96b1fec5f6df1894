//! Scans: a state that runs along each line.

use super::{Fold, Lines, Origin, Segments};

/// What a scan carries from one element to the next.
#[derive(Clone, Copy, Debug)]
pub enum Running {
    /// Dtypes are as for [`Reduction::Fold`](super::Reduction::Fold).
    Fold(Fold),
    /// Of floats. The output has x's dtype, or f32 for a half.
    LogSumExp,
    /// `h = a * h + x`, with dtypes as for `LogSumExp`.
    Linear { a: Factor, initial: Option<Initial> },
}

#[derive(Clone, Copy, Debug)]
pub enum Factor {
    /// Within the range of the type that the scan computes in, or not finite.
    Number(f64),
    /// Of any float dtype.
    Array(Origin),
}

/// The state before the first element that the scan visits, in each line or in each of its segments.
#[derive(Clone, Copy, Debug)]
pub struct Initial {
    /// Of any float dtype.
    pub origin: Origin,
    /// From one segment's entry to the next.
    pub stride: isize,
}

#[derive(Debug)]
pub struct ScanPlan {
    pub out: Origin,
    pub x: Origin,
    pub running: Running,
    /// Whether each result is the state before its element.
    pub exclusive: bool,
    /// Whether it visits each line, or each segment, from the last element on.
    pub reverse: bool,
    pub segments: Option<Segments>,
    /// Only then must a dense line have the same bits in any call.
    pub is_last_axis: bool,
    /// Strides: out, x, a, initial. Those of a number are 0, wherever there is a next element. Those of an operand that is
    /// absent mean nothing, nor does initial's along the line.
    pub lines: Lines<4>,
}

impl ScanPlan {
    pub const A: usize = 2;
    pub const INITIAL: usize = 3;
}
