//! The index space of a pass, and how a term's axes lie in it.

use crate::MAX_RANK;
use crate::layout::Shape;
use crate::ops::map::Spacing;

/// For each axis of a term, a byte that is 1 more than the axis of the pass that it runs along. One of extent 1 runs
/// along none, and has 0. One that is cut into groups runs along two, and has that of the groups in its high half.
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

    /// For an axis that is cut into groups, it is a number past those of the pass, which [`of`](Self::of) takes too.
    pub fn along(self, axis: usize) -> Option<usize> {
        usize::from((self.0 >> (8 * axis)) as u8).checked_sub(1)
    }

    /// Of an argument of this shape, which broadcasts to the first `rank` axes.
    pub fn broadcast_from(self, shape: &[usize], rank: usize) -> Self {
        Self::of(shape, |axis| self.along(rank - shape.len() + axis))
    }

    /// Of a term of this shape, whose last axis is this frame's axis of that number and the next, as one. Neither of
    /// those may be cut into groups itself.
    pub fn ungrouped(self, shape: &[usize]) -> Option<Self> {
        let last = shape.len() - 1;
        let ((None, Some(groups)), (None, Some(within))) = (self.parts(last), self.parts(last + 1)) else {
            return None;
        };
        let both = ((groups + 1) << 4) + within;
        Some(Self::of(shape, |axis| if axis == last { Some(both) } else { self.along(axis) }))
    }

    /// The reverse, where the pass has the last axis in the groups that this shape has.
    pub fn grouped(self, shape: &[usize], pass: &[usize]) -> Option<Self> {
        let last = shape.len() - 2;
        let (Some(groups), Some(within)) = self.parts(last) else { return None };
        let along =
            |axis: usize| axis.checked_sub(last).map_or(self.along(axis), |own| Some([groups, within][own]));
        (pass[within] == shape[last + 1]).then(|| Self::of(shape, along))
    }

    /// The axes of the pass that an axis runs along: from group to group, and within one or else all the way.
    #[inline]
    fn parts(self, axis: usize) -> (Option<usize>, Option<usize>) {
        let byte = usize::from((self.0 >> (8 * axis)) as u8);
        ((byte >> 4).checked_sub(1), (byte & 0xf).checked_sub(1))
    }

    pub fn runs_along(self, axis: usize) -> bool {
        self.0.to_le_bytes().iter().any(|byte| [byte >> 4, byte & 0xf].contains(&(axis as u8 + 1)))
    }

    /// Moves the term's `strides` to the axes of a pass of this shape.
    pub fn spacing(self, strides: &[isize], pass: &[usize]) -> Spacing {
        let mut spacing = [0; MAX_RANK];
        let own = &mut spacing[MAX_RANK - pass.len()..];
        for (axis, &stride) in strides.iter().enumerate() {
            let (groups, Some(within)) = self.parts(axis) else { continue };
            own[within] = stride;
            groups.inspect(|&groups| own[groups] = stride * pass[within] as isize);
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
