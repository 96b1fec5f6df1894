//! Sequences that are packed end to end along a line.

use super::{Lines, Origin, Reduction};

/// Cuts every line of a plan in the same places: segment `s` runs from entry `s` of the offsets to entry `s + 1`.
///
/// Offsets on the host have been checked. Those on a GPU may be anything, and a kernel must still end and stay inside
/// its arrays.
#[derive(Clone, Copy, Debug)]
pub struct Segments {
    /// `count + 1` entries of any integer dtype.
    pub offsets: Origin,
    pub stride: isize,
    /// At least 1.
    pub count: usize,
}

/// One result for each segment of each line. An empty segment gives the fold's identity, or for a mean NaN.
#[derive(Debug)]
pub struct SegmentsPlan {
    pub out: Origin,
    pub x: Origin,
    /// A sum, a mean, a minimum or a maximum.
    pub reduction: Reduction,
    pub segments: Segments,
    /// From one segment's result to the next.
    pub out_stride: isize,
    /// Strides: out, x. Along the line that of out means nothing.
    pub lines: Lines<2>,
}
