//! Index spaces that several operands walk together.

use std::cmp::Reverse;
use std::ops::Deref;

use arrayvec::ArrayVec;

use super::origin::{OUT, X};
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

    const BLANK: Self = Self { extent: 1, strides: [0; N] };

    /// Makes it axis `axis` of `shape`. It is written where it stays, since to move it costs a small call more than its
    /// kernel does.
    #[inline(always)]
    fn set(&mut self, shape: &[usize], strides: Strides<impl Stride>, axis: usize) {
        self.extent = shape[axis];
        for operand in 0..strides.operands.min(N) {
            self.strides[operand] = (strides.of)(operand, axis);
        }
    }
}

/// Some of a shape's axes, from the outermost to the innermost.
struct Order {
    axes: [u8; MAX_RANK],
    count: usize,
}

impl Order {
    #[inline(always)]
    fn of(
        shape: &[usize],
        strides: impl Stride,
        sorted_by: Option<usize>,
        keep: impl Fn(usize) -> bool,
    ) -> Self {
        let (mut axes, mut count) = ([0; MAX_RANK], 0);
        for axis in (0..shape.len()).filter(|&axis| shape[axis] != 1 && keep(axis)) {
            axes[count] = axis as u8;
            count += 1;
        }
        if let (Some(operand), 2..) = (sorted_by, count) {
            axes[..count]
                .sort_by_key(|&axis| Reverse(strides(operand, axis.into()).unsigned_abs().wrapping_sub(1)));
        }
        Self { axes, count }
    }

    fn at(&self, place: usize) -> usize {
        self.axes[place].into()
    }

    /// Whether every operand steps evenly from the axis at this place into the one before it.
    #[inline(always)]
    fn joins(&self, shape: &[usize], strides: Strides<impl Stride>, place: usize) -> bool {
        let steps_evenly = |operand| {
            let (outer, inner) = (self.at(place - 1), self.at(place));
            (strides.of)(operand, outer) == (strides.of)(operand, inner) * shape[inner] as isize
        };
        place > 0 && (0..strides.operands).all(steps_evenly)
    }
}

/// Gives the stride of an operand along an axis.
pub trait Stride: Fn(usize, usize) -> isize + Copy {}

impl<F: Fn(usize, usize) -> isize + Copy> Stride for F {}

/// Those of so many operands. Any others have strides of 0.
#[derive(Clone, Copy)]
pub struct Strides<F> {
    pub operands: usize,
    pub of: F,
}

impl Strides<()> {
    /// From a list for each operand.
    #[inline(always)]
    pub fn all<const N: usize>(lists: &[&[isize]; N]) -> Strides<impl Stride> {
        Strides { operands: N, of: |operand: usize, axis: usize| lists[operand][axis] }
    }
}

/// Axes from the outermost to the innermost, none of extent 1. With no axes there is one point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Axes<const N: usize>(ArrayVec<Axis<N>, MAX_RANK>);

impl<const N: usize> Axes<N> {
    /// Adds the axes of `shape` whose numbers pass `keep`, with neighbours joined where every operand steps through
    /// them evenly. They go in the memory order of the operand `sorted_by`, with those along which it broadcasts
    /// outermost. With none, the order of the points is unchanged.
    #[inline(always)]
    pub fn lay(
        &mut self,
        shape: &[usize],
        strides: Strides<impl Stride>,
        sorted_by: Option<usize>,
        keep: impl Fn(usize) -> bool,
    ) {
        self.lay_in(shape, strides, &Order::of(shape, strides.of, sorted_by, keep));
    }

    #[inline(always)]
    fn lay_in(&mut self, shape: &[usize], strides: Strides<impl Stride>, order: &Order) {
        for place in 0..order.count {
            if !order.joins(shape, strides, place) {
                self.0.push(Axis::BLANK);
            }
            let axis = self.0.last_mut().expect("it has this axis or the one that it joins");
            let outer = axis.extent;
            axis.set(shape, strides, order.at(place));
            axis.extent *= outer;
        }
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
    pub fn offsets(&self, point: usize) -> [isize; N] {
        let mut offsets = [0; N];
        advance(&mut offsets, self, point);
        offsets
    }
}

/// Moves each operand's offset to a point of `axes`, in row-major order. Returns how often the point wraps round.
#[inline(always)]
pub fn advance<const N: usize>(offsets: &mut [isize], axes: &[Axis<N>], mut point: usize) -> usize {
    for axis in axes.iter().rev() {
        let index;
        (point, index) =
            if point < axis.extent { (0, point) } else { (point / axis.extent, point % axis.extent) };
        for (offset, stride) in offsets.iter_mut().zip(&axis.strides) {
            *offset += index as isize * stride;
        }
    }
    point
}

impl<const N: usize> Extend<Axis<N>> for Axes<N> {
    /// With axes that are in order, and none of extent 1.
    fn extend<I: IntoIterator<Item = Axis<N>>>(&mut self, axes: I) {
        self.0.extend(axes);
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

/// One element.
impl<const N: usize> Default for Lines<N> {
    #[inline(always)]
    fn default() -> Self {
        Self { outer: Axes::default(), line: Axis::UNIT }
    }
}

impl<const N: usize> Lines<N> {
    /// As [`Axes::lay`], with the lines along the innermost axis.
    #[inline(always)]
    pub fn lay(
        &mut self,
        shape: &[usize],
        strides: Strides<impl Stride>,
        sorted_by: Option<usize>,
        keep: impl Fn(usize) -> bool,
    ) {
        let mut order = Order::of(shape, strides.of, sorted_by, keep);
        let Some(mut first) = order.count.checked_sub(1) else { return };
        self.line = Axis::BLANK;
        self.line.set(shape, strides, order.at(first));
        while order.joins(shape, strides, first) {
            first -= 1;
            self.line.extent *= shape[order.at(first)];
        }
        order.count = first;
        self.outer.lay_in(shape, strides, &order);
    }

    /// Lines along the output's finest axis, for work whose order does not matter.
    #[inline(always)]
    pub fn lay_elementwise(&mut self, shape: &[usize], strides: Strides<impl Stride>) {
        self.lay(shape, strides, Some(OUT), |_| true);
    }

    /// Lines along `axis`, with the other axes in x's memory order.
    #[inline(always)]
    pub fn lay_along(&mut self, shape: &[usize], strides: [&[isize]; N], axis: usize) {
        self.lay_rows(shape, Strides::all(&strides), axis);
    }

    /// As [`lay_along`](Self::lay_along).
    #[inline(always)]
    pub fn lay_rows(&mut self, shape: &[usize], strides: Strides<impl Stride>, axis: usize) {
        self.outer.lay(shape, strides, Some(X), |other| other != axis);
        if shape[axis] != 1 {
            self.line = Axis::BLANK;
            self.line.set(shape, strides, axis);
        }
    }

    /// The same lines for other operands, whose strides start as 0 and are set by `move_strides`.
    pub fn lay_as<const M: usize>(
        &mut self,
        lines: &Lines<M>,
        move_strides: impl Fn(&[isize; M], &mut [isize; N]),
    ) {
        let moved = |axis: &Axis<M>| {
            let mut own = Axis { extent: axis.extent, strides: [0; N] };
            move_strides(&axis.strides, &mut own.strides);
            own
        };
        self.outer.extend(lines.outer.iter().map(moved));
        self.line = moved(&lines.line);
    }

    /// The outer axes, then the line's.
    pub fn axes(&self) -> ArrayVec<Axis<N>, MAX_RANK> {
        self.outer.iter().copied().chain([self.line]).collect()
    }

    /// As [`axes`](Self::axes), where they lie.
    #[cfg(feature = "wgsl")]
    pub fn axes_in_order(&self) -> impl Iterator<Item = &Axis<N>> {
        self.outer.iter().chain([&self.line])
    }

    /// The number of elements in all lines.
    pub fn count(&self) -> usize {
        self.outer.count() * self.line.extent
    }

    pub fn walk(&self) -> Walk {
        Walk::of(&self.outer, &self.line)
    }
}

/// Which way a kernel's vectors should lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Along the lines. On a GPU dense lines always go this way. Their bits must depend on the line alone.
    Rows,
    /// Across the lines, along the innermost outer axis, which exists and is finer in memory.
    Columns,
}

impl Walk {
    /// For lines that go `along` at each point of `outer`.
    #[inline(always)]
    pub fn of<const N: usize>(outer: &[Axis<N>], along: &Axis<N>) -> Self {
        let along = along.strides[X];
        match outer.last().map(|axis| axis.strides[X]) {
            Some(across) if across != 0 && across.unsigned_abs() < along.unsigned_abs() => Self::Columns,
            _ => Self::Rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elementwise<const N: usize>(shape: &[usize], strides: [&[isize]; N]) -> Lines<N> {
        let mut lines = Lines::default();
        lines.lay_elementwise(shape, Strides::all(&strides));
        lines
    }

    fn walk(strides: [&[isize]; 2], axis: usize) -> Walk {
        let mut lines = Lines::default();
        lines.lay_along(&[4, 8], strides, axis);
        lines.walk()
    }

    #[test]
    fn operands_permuted_alike_merge_into_one_line() {
        let lines = elementwise(&[4, 1, 3, 5], [&[1, 77, 20, 4], &[1, 0, 20, 4]]);
        assert_eq!(lines, Lines { outer: Axes::default(), line: Axis { extent: 60, strides: [1, 1] } });
    }

    #[test]
    fn a_broadcast_operand_keeps_axes_apart() {
        let lines = elementwise(&[2, 3, 5], [&[15, 5, 1], &[0, 0, 1]]);
        assert_eq!(*lines.outer, [Axis { extent: 6, strides: [5, 0] }]);
        assert_eq!(lines.line, Axis { extent: 5, strides: [1, 1] });
    }

    #[test]
    fn offsets_count_points_in_row_major_order() {
        let mut axes = Axes::default();
        axes.lay(&[2, 3, 4], Strides::all(&[&[100, -10, 1]]), None, |_| true);
        assert_eq!([0, 5, 23].map(|point| axes.offsets(point)), [[0], [-9], [83]]);
    }

    #[test]
    fn dense_lines_are_rows_whatever_lies_around_them() {
        for row_stride in [0, 1, -1, 8, 9] {
            assert_eq!(walk([&[1, 4], &[row_stride, 1]], 1), Walk::Rows);
        }
        assert_eq!(walk([&[8, 1], &[8, 1]], 0), Walk::Columns);
    }
}
