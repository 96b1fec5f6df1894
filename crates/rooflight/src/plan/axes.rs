//! Index spaces that several operands walk together.

use std::cmp::Reverse;
use std::ops::Deref;

use arrayvec::ArrayVec;

use super::{OUT, X};
use crate::MAX_RANK;

/// One axis, with its stride in each of `N` operands. An operand that broadcasts along it has stride 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis<const N: usize> {
    pub extent: usize,
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    /// A single element. It counts as dense, so that a line of one takes the same path as longer ones.
    pub const UNIT: Self = Self { extent: 1, strides: [1; N] };

    /// Axis `axis` of `shape`, for operands with these strides.
    pub fn of(shape: &[usize], strides: [&[isize]; N], axis: usize) -> Self {
        match shape[axis] {
            1 => Self::UNIT,
            extent => Self { extent, strides: strides.map(|strides| strides[axis]) },
        }
    }
}

/// Axes from the outermost to the innermost, none of extent 1. With no axes there is one point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Axes<const N: usize>(ArrayVec<Axis<N>, MAX_RANK>);

impl<const N: usize> Axes<N> {
    /// The axes of `shape` whose numbers pass `keep`, with neighbours joined where every operand steps through them
    /// evenly. They go in the memory order of the operand `sorted_by`, with those along which it broadcasts outermost.
    /// With none, the order of the points is unchanged.
    #[inline(always)]
    pub fn of(
        shape: &[usize],
        strides: [&[isize]; N],
        sorted_by: Option<usize>,
        keep: impl Fn(usize) -> bool,
    ) -> Self {
        let mut order: ArrayVec<u8, MAX_RANK> =
            (0..shape.len()).filter(|&axis| shape[axis] != 1 && keep(axis)).map(|axis| axis as u8).collect();
        if let Some(operand) = sorted_by {
            order.sort_by_key(|&axis| {
                Reverse(strides[operand][usize::from(axis)].unsigned_abs().wrapping_sub(1))
            });
        }
        let mut merged = Self::default();
        for inner in order.iter().map(|&axis| Axis::of(shape, strides, axis.into())) {
            match merged.0.last_mut() {
                Some(outer)
                    if outer.strides == inner.strides.map(|stride| stride * inner.extent as isize) =>
                {
                    *outer = Axis { extent: outer.extent * inner.extent, ..inner };
                }
                _ => merged.0.push(inner),
            }
        }
        merged
    }

    /// Lines along the innermost axis.
    #[inline(always)]
    pub fn into_lines(mut self) -> Lines<N> {
        let line = self.0.pop().unwrap_or(Axis::UNIT);
        Lines { outer: self, line }
    }

    /// Takes one axis out.
    pub fn remove(&mut self, axis: usize) -> Axis<N> {
        self.0.remove(axis)
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.iter().map(|axis| axis.extent).product()
    }

    /// Each operand's offset at a point, counting points in row-major order.
    #[inline]
    pub fn offsets(&self, mut point: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for (number, axis) in self.iter().enumerate().rev() {
            let index;
            (point, index) =
                if number == 0 { (0, point) } else { (point / axis.extent, point % axis.extent) };
            for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                *offset += index as isize * stride;
            }
        }
        offsets
    }
}

/// From axes that are in order, and none of extent 1.
impl<const N: usize> FromIterator<Axis<N>> for Axes<N> {
    fn from_iter<I: IntoIterator<Item = Axis<N>>>(axes: I) -> Self {
        Self(axes.into_iter().collect())
    }
}

impl<const N: usize> Deref for Axes<N> {
    type Target = [Axis<N>];

    fn deref(&self) -> &[Axis<N>] {
        &self.0
    }
}

/// One line at each point of the outer axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lines<const N: usize> {
    pub outer: Axes<N>,
    pub line: Axis<N>,
}

impl<const N: usize> Lines<N> {
    /// Lines along the output's finest axis, for work whose order does not matter.
    #[inline(always)]
    pub fn elementwise(shape: &[usize], strides: [&[isize]; N]) -> Self {
        Axes::of(shape, strides, Some(OUT), |_| true).into_lines()
    }

    /// Lines along `axis`, with the other axes in x's memory order.
    #[inline(always)]
    pub fn along(shape: &[usize], strides: [&[isize]; N], axis: usize) -> Self {
        let outer = Axes::of(shape, strides, Some(X), |other| other != axis);
        Self { outer, line: Axis::of(shape, strides, axis) }
    }

    /// The outer axes, then the line's.
    pub fn axes(&self) -> ArrayVec<Axis<N>, MAX_RANK> {
        self.outer.iter().copied().chain([self.line]).collect()
    }

    /// The number of elements in all lines.
    pub fn count(&self) -> usize {
        self.outer.count() * self.line.extent
    }

    pub fn walk(&self) -> Walk {
        Walk::choose(self.line.strides[X], self.outer.last().map(|axis| axis.strides[X]))
    }
}

/// Which way a kernel's vectors should lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Along the lines. Dense lines always go this way, and their bits must depend on the line alone.
    Rows,
    /// Across the lines, along the innermost outer axis, which exists and is finer in memory.
    Columns,
}

impl Walk {
    pub(super) fn choose(along: isize, across: Option<isize>) -> Self {
        match across {
            Some(across) if across != 0 && across.unsigned_abs() < along.unsigned_abs() => Self::Columns,
            _ => Self::Rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_permuted_alike_merge_into_one_line() {
        let lines = Lines::elementwise(&[4, 1, 3, 5], [&[1, 77, 20, 4], &[1, 0, 20, 4]]);
        assert_eq!(lines, Lines { outer: Axes::default(), line: Axis { extent: 60, strides: [1, 1] } });
    }

    #[test]
    fn a_broadcast_operand_keeps_axes_apart() {
        let lines = Lines::elementwise(&[2, 3, 5], [&[15, 5, 1], &[0, 0, 1]]);
        assert_eq!(*lines.outer, [Axis { extent: 6, strides: [5, 0] }]);
        assert_eq!(lines.line, Axis { extent: 5, strides: [1, 1] });
    }

    #[test]
    fn offsets_count_points_in_row_major_order() {
        let axes = Axes::of(&[2, 3, 4], [&[100, -10, 1]], None, |_| true);
        assert_eq!([0, 5, 23].map(|point| axes.offsets(point)), [[0], [-9], [83]]);
    }

    #[test]
    fn dense_lines_are_rows_whatever_lies_around_them() {
        for row_stride in [0, 1, -1, 8, 9] {
            assert_eq!(Lines::along(&[4, 8], [&[1, 4], &[row_stride, 1]], 1).walk(), Walk::Rows);
        }
        assert_eq!(Lines::along(&[4, 8], [&[8, 1], &[8, 1]], 0).walk(), Walk::Columns);
    }
}
