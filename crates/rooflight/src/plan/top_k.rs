//! The best k elements of each line, as every back end finds them.
//!
//! Each element gets a *grade*: an integer that is lower for a better element, and the same for two that tie. With its
//! index that makes a *candidate*, and no two candidates are equal. So there is one right answer, and how the work is cut
//! may depend on anything.
//!
//! A long line is read once, for the *peak* of each of its groups, which is the best grade there. The k-th best peak is a
//! limit that k elements or more are within, and few others. Only those are gathered and sorted.

use super::{Axis, Lines, Origin};
use crate::DType;

pub const MAX_K: usize = 4096;

/// The most candidates that a GPU sorts for the best k. A random line has fewer within its limit, and so needs no search.
pub fn most_kept(k: usize) -> usize {
    k + k * 3 / 8 + 96
}

#[derive(Debug)]
pub struct TopKPlan {
    /// Has x's dtype.
    pub values: Origin,
    pub x: Origin,
    /// i64 or u32.
    pub indices: Origin,
    /// From 1 to [`MAX_K`], and no more than a line has.
    pub k: usize,
    /// Whether the least element is the best.
    pub ascending: bool,
    /// Strides: values, x, indices. The line is as long as x's.
    pub lines: Lines<3>,
}

impl TopKPlan {
    pub const INDICES: usize = 2;

    /// What holds a grade on a GPU.
    pub fn grade_dtype(&self) -> DType {
        if self.x.dtype.size() == 8 { DType::U64 } else { DType::U32 }
    }

    /// For the best k of each line's `groups` peaks, into their grades and their u32 numbers. All three are dense.
    pub fn of_peaks(&self, rows: usize, groups: usize, [grades, peaks, numbers]: [*mut u8; 3]) -> Self {
        let (k, dtype, mut lines) = (self.k, self.grade_dtype(), Lines::default());
        let outer = Axis { extent: rows, strides: [k, groups, k].map(|stride| stride as isize) };
        lines.outer.extend((rows > 1).then_some(outer));
        lines.line.extent = groups;
        Self {
            values: Origin { address: grades, dtype },
            x: Origin { address: peaks, dtype },
            indices: Origin { address: numbers, dtype: DType::U32 },
            k,
            ascending: true,
            lines,
        }
    }
}
