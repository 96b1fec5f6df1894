//! Counting elements into bins. Counts are integers, so no order of addition can change one.

use super::bins::EvenBins;
use super::output_line::OutputLine;
use super::{Lines, Origin};

/// A bin's number then fits in 32 bits with room to spare, and a larger number can stand for no bin.
pub const MAX_BINS: usize = 1 << 30;

/// The number of elements in each bin. Those that lie in none are left out.
#[derive(Debug)]
pub struct CountPlan {
    /// An i64 for each bin.
    pub out: OutputLine,
    pub x: Origin,
    /// With none, an element is the number of its bin, and is an integer or a bool.
    pub edges: Option<EvenBins>,
    /// Strides: 0 for out, and x's, of which none is negative.
    pub lines: Lines<2>,
}
