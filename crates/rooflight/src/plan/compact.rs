//! Compaction: something of each element that is not zero, in order and with no gaps.

use super::output_line::OutputLine;
use super::{Lines, Origin};

#[derive(Debug)]
pub struct CompactPlan {
    /// It takes as many as it has room for, and then zeros. It is unsigned, and no longer than `tested`.
    pub out: Option<OutputLine>,
    /// One i64, which gets the number of all that are not zero.
    pub count: Option<Origin>,
    /// Unsigned.
    pub tested: Origin,
    /// The bits of which one is set in an element that is not zero. That is all of them, but for a float's sign.
    pub magnitude: u64,
    /// What `out` takes, in its dtype. They are one line. With none it takes positions, as u32 or u64.
    pub values: Option<Origin>,
    /// In row-major order. Strides: the position as if it were an offset, tested, values.
    pub lines: Lines<3>,
}

impl CompactPlan {
    pub const POSITION: usize = 0;
    pub const TESTED: usize = 1;
    pub const VALUES: usize = 2;
}
