//! Scans: a state that runs along each line.

use super::{Axis, Fold, Lines, Origin, Segments};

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
    /// Strides: out, x, a, initial. Those of a number are 0, wherever there is a next element. Those of an operand that is
    /// absent mean nothing, nor does initial's along the line.
    pub lines: Lines<4>,
}

impl ScanPlan {
    pub const A: usize = 2;
    pub const INITIAL: usize = 3;

    pub fn as_old(&self) -> Option<OldScanPlan> {
        let (Running::Fold(fold), None) = (self.running, self.segments) else { return None };
        let Self { out, x, exclusive, reverse, .. } = *self;
        let mut lines = Lines::default();
        lines.lay_as(&self.lines, |from, to| to.copy_from_slice(&from[..2]));
        Some(OldScanPlan { out, x, fold, exclusive, reverse, lines })
    }
}

/// Running folds along lines. Dtypes are as for [`Reduction::Fold`].
#[derive(Debug)]
pub struct OldScanPlan {
    pub out: Origin,
    pub x: Origin,
    pub fold: Fold,
    pub exclusive: bool,
    pub reverse: bool,
    /// Strides: out, x.
    pub lines: Lines<2>,
}

impl OldScanPlan {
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
