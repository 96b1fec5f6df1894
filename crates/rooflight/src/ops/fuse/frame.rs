//! The index space of a pass, and how a term's axes lie in it.

use crate::MAX_RANK;
use crate::layout::Shape;
use crate::ops::map::Spacing;

/// For each axis of a term, a byte that is 1 more than the axis of the pass that it runs along. One of extent 1 runs
/// along none, and has 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Frame(u64);

const _: () = assert!(MAX_RANK <= size_of::<Frame>());

impl Frame {
    /// Of a term of this shape, with `along` asked for each axis that has several elements.
    pub fn of(shape: &[usize], along: impl Fn(usize) -> Option<usize>) -> Self {
        let mut frame = Self::default();
        for (axis, _) in shape.iter().enumerate().filter(|&(_, &extent)| extent != 1) {
            frame.0 |= along(axis).map_or(0, |own| own as u64 + 1) << (8 * axis);
        }
        frame
    }

    /// Of a term whose axes are the pass's first.
    pub fn leading(shape: &[usize]) -> Self {
        Self::of(shape, Some)
    }

    pub fn along(self, axis: usize) -> Option<usize> {
        usize::from((self.0 >> (8 * axis)) as u8).checked_sub(1)
    }

    /// Of an argument of this shape, which broadcasts to the first `rank` axes.
    pub fn broadcast_from(self, shape: &[usize], rank: usize) -> Self {
        Self::of(shape, |axis| self.along(rank - shape.len() + axis))
    }

    pub fn runs_along(self, axis: usize) -> bool {
        self.0.to_le_bytes().contains(&(axis as u8 + 1))
    }

    /// Moves the term's `strides` to the axes of a pass of this rank.
    pub fn spacing(self, strides: &[isize], rank: usize) -> Spacing {
        let mut spacing = [0; MAX_RANK];
        for (axis, &stride) in strides.iter().enumerate() {
            self.along(axis).inspect(|&along| spacing[MAX_RANK - rank + along] = stride);
        }
        spacing
    }
}

#[derive(Clone, Default)]
pub struct Extents {
    pub shape: Shape,
    /// The axis of its rows, in a pass that can have statistics.
    pub row: Option<usize>,
}

impl Extents {
    /// With rows along the last axis.
    pub fn of_rows(shape: Shape) -> Self {
        Self { row: shape.len().checked_sub(1), shape }
    }

    /// The axis of its rows, if they have this length and a term in `frame` is the same all along one.
    pub fn row_across(&self, frame: Frame, length: usize) -> Option<usize> {
        self.row.filter(|&row| self.shape[row] == length && length > 0 && !frame.runs_along(row))
    }
}
