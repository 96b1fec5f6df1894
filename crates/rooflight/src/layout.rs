//! Shapes and strides.

use std::fmt;

use crate::error::{Result, ensure, error};

/// The most axes a tensor can have.
pub const MAX_RANK: usize = 8;

pub(crate) type Shape = arrayvec::ArrayVec<usize, MAX_RANK>;

/// Bounds element counts and spans, so that no byte offset or sum of two can overflow an `isize`.
const MAX_ELEMENTS: usize = isize::MAX as usize / 16;

/// A shape, and for each axis the signed distance in elements between neighbours.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Layout {
    /// Row-major with no gaps: the last axis has stride 1.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let mut layout = Self::of_shape(shape)?;
        let mut stride = 1;
        for axis in (0..shape.len()).rev() {
            layout.strides[axis] = stride as isize;
            stride *= shape[axis].max(1);
        }
        Ok(layout)
    }

    /// Any strides, in elements. They may be zero or negative.
    #[inline(always)]
    pub fn strided(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Self::of_shape(shape)?;
        ensure!(
            strides.len() == shape.len(),
            Argument,
            "shape {shape:?} needs {} strides, got {strides:?}",
            shape.len()
        );
        let mut span = 0usize;
        for (axis, (&extent, &stride)) in shape.iter().zip(strides).enumerate() {
            span = span.saturating_add(extent.saturating_sub(1).saturating_mul(stride.unsigned_abs()));
            layout.strides[axis] = stride;
        }
        ensure!(
            span < MAX_ELEMENTS,
            Unsupported,
            "strides {strides:?} of shape {shape:?} span too much memory"
        );
        Ok(layout)
    }

    #[inline(always)]
    fn of_shape(shape: &[usize]) -> Result<Self> {
        let rank = shape.len();
        ensure!(rank <= MAX_RANK, Unsupported, "a shape of rank {rank} is past the limit of {MAX_RANK} axes");
        check_size(shape)?;
        // A copy of a slice would be a call, whose stores the loads that follow must wait for.
        let shape = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        Ok(Self { rank, shape, strides: [0; MAX_RANK] })
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    /// The stride of each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether some axis has extent 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.is_empty()
            || self.axes().rev().all(|(extent, stride)| {
                let dense = extent == 1 || stride == expected;
                expected *= extent as isize;
                dense
            })
    }

    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// How many elements lie below the first in memory, and how many from the lowest to the highest.
    pub(crate) fn footprint(&self) -> (usize, usize) {
        if self.is_empty() {
            return (0, 0);
        }
        self.axes().fold((0, 1), |(below, span), (extent, stride)| {
            let reach = (extent - 1) * stride.unsigned_abs();
            (below + if stride < 0 { reach } else { 0 }, span + reach)
        })
    }

    /// Whether each axis steps past all that the finer ones span, which proves that no two elements coincide.
    pub(crate) fn is_nested(&self) -> bool {
        if self.is_contiguous() {
            return true;
        }
        let mut axes: arrayvec::ArrayVec<_, MAX_RANK> =
            self.axes().filter(|&(extent, _)| extent > 1).collect();
        axes.sort_unstable_by_key(|(_, stride)| stride.unsigned_abs());
        let mut span = 0;
        axes.iter().all(|&(extent, stride)| {
            let clear = stride.unsigned_abs() > span;
            span += (extent - 1) * stride.unsigned_abs();
            clear
        })
    }

    #[inline]
    pub(crate) fn axis(&self, axis: isize) -> Result<usize> {
        axis_of(self.shape(), axis)
    }

    /// The strides with which it covers `shape` under NumPy's broadcasting, if it does.
    pub(crate) fn broadcast_strides(&self, shape: &[usize]) -> Option<[isize; MAX_RANK]> {
        let added = shape.len().checked_sub(self.rank)?;
        let mut strides = [0; MAX_RANK];
        for (axis, (extent, stride)) in self.axes().enumerate() {
            match extent {
                1 => {}
                _ if extent == shape[added + axis] => strides[added + axis] = stride,
                _ => return None,
            }
        }
        Some(strides)
    }
}

/// Checks that a shape would not be too large even if no axis were empty.
#[inline]
pub(crate) fn check_size(shape: &[usize]) -> Result<()> {
    let count = shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent.max(1)));
    ensure!(
        count <= MAX_ELEMENTS,
        Unsupported,
        "shape {shape:?} is past the limit of {MAX_ELEMENTS} elements"
    );
    Ok(())
}

/// Checks that the argument `name` broadcasts with what came before it.
#[inline(always)]
pub(crate) fn broadcasts(name: &str, shape: &[usize], others: &[usize]) -> Result<()> {
    let mut pairs = others.iter().rev().zip(shape.iter().rev());
    ensure!(
        pairs.all(|(&known, &own)| known == own || known == 1 || own == 1),
        Argument,
        "{name} has shape {shape:?}, which does not broadcast with {others:?}"
    );
    Ok(())
}

/// Resolves an axis number that may count from the end.
#[inline]
pub(crate) fn axis_of(shape: &[usize], axis: isize) -> Result<usize> {
    let rank = shape.len() as isize;
    ensure!((-rank..rank).contains(&axis), Argument, "axis {axis} is out of range for shape {shape:?}");
    Ok(if axis < 0 { axis + rank } else { axis } as usize)
}

/// A layout cut from another, and the offset of its first element from the other's.
pub(crate) type Part = (Layout, isize);

/// What views do to their layouts. Each result lies within the original.
impl Layout {
    pub(crate) fn narrow(mut self, axis: isize, start: usize, len: usize) -> Result<Part> {
        let axis = self.axis(axis)?;
        ensure!(
            start.checked_add(len).is_some_and(|end| end <= self.shape[axis]),
            Argument,
            "{len} elements from {start} do not fit in axis {axis} of shape {:?}",
            self.shape()
        );
        self.shape[axis] = len;
        Ok((self, if self.is_empty() { 0 } else { start as isize * self.strides[axis] }))
    }

    pub(crate) fn step_by(mut self, axis: isize, step: isize) -> Result<Part> {
        let axis = self.axis(axis)?;
        ensure!(step != 0, Argument, "a step along axis {axis} must not be 0");
        let (extent, stride) = (self.shape[axis], self.strides[axis]);
        self.shape[axis] = extent.div_ceil(step.unsigned_abs());
        if self.shape[axis] > 1 {
            self.strides[axis] = stride * step;
        }
        Ok((self, if step < 0 && !self.is_empty() { (extent - 1) as isize * stride } else { 0 }))
    }

    pub(crate) fn permute(self, axes: &[isize]) -> Result<Part> {
        let refuse = || error!(Argument, "{axes:?} is not an order of the axes of shape {:?}", self.shape());
        if axes.len() != self.rank {
            return Err(refuse());
        }
        let (mut permuted, mut taken) = (self, [false; MAX_RANK]);
        for (to, &from) in axes.iter().enumerate() {
            let from = self.axis(from)?;
            if std::mem::replace(&mut taken[from], true) {
                return Err(refuse());
            }
            (permuted.shape[to], permuted.strides[to]) = (self.shape[from], self.strides[from]);
        }
        Ok((permuted, 0))
    }

    pub(crate) fn transpose(mut self, a: isize, b: isize) -> Result<Part> {
        let (a, b) = (self.axis(a)?, self.axis(b)?);
        self.shape.swap(a, b);
        self.strides.swap(a, b);
        Ok((self, 0))
    }

    /// Works wherever each new axis lies within a run of old ones that step evenly through memory.
    pub(crate) fn reshape(self, shape: &[usize]) -> Result<Part> {
        let mut reshaped = Self::contiguous(shape)?;
        ensure!(reshaped.len() == self.len(), Argument, "cannot reshape {:?} to {shape:?}", self.shape());
        if self.is_empty() {
            return Ok((reshaped, 0));
        }
        let mut old = self.axes().rev().filter(|&(extent, _)| extent > 1);
        let (mut left, mut stride) = (1, 1);
        for axis in (0..shape.len()).rev() {
            while left % shape[axis] != 0 {
                match old.next() {
                    Some(next) if left == 1 => (left, stride) = next,
                    Some((extent, next)) if next == stride * left as isize => left *= extent,
                    _ => return Err(error!(Argument, "cannot reshape {self:?} to {shape:?} without a copy")),
                }
            }
            reshaped.strides[axis] = stride;
            (left, stride) = (left / shape[axis], stride * shape[axis] as isize);
        }
        Ok((reshaped, 0))
    }

    pub(crate) fn broadcast_to(self, shape: &[usize]) -> Result<Part> {
        let mut layout = Self::of_shape(shape)?;
        layout.strides = self
            .broadcast_strides(shape)
            .ok_or_else(|| error!(Argument, "shape {:?} does not broadcast to {shape:?}", self.shape()))?;
        Ok((layout, 0))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?} with strides {:?}", self.shape(), self.strides())
    }
}
