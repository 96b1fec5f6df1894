//! Ways to lay an array out in memory, and walks over its elements.

use std::ops::Range;

use rooflight::{Layout, MAX_RANK};

use crate::data::Noise;

/// Unused elements before and after each array. A multiple of every vector's width.
const GUARD: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    Dense,
    /// Dense, from one element past an aligned address.
    Misaligned,
    /// Each row starts at an aligned address, after a gap.
    Padded,
    /// Rows lie an odd number of elements apart, so that every alignment occurs.
    Ragged,
    /// The last two axes are swapped in memory.
    Transposed,
    /// The two axes before the last are swapped in memory, as heads and tokens often are.
    Permuted,
    ColumnMajor,
    /// Every third element.
    Stepped,
    /// Every stride is negative.
    Reversed,
    /// The first axis runs backwards.
    Flipped,
    /// The first axis has stride 0, so it is for inputs only.
    Repeated,
    /// The last axis has stride 0, so it is for inputs only.
    Constant,
    /// The order of the axes, their directions, the gaps between them and the offset all come from this seed.
    Drawn(u16),
}

use Arrangement::*;

impl Arrangement {
    pub const WRITABLE: [Self; 10] =
        [Dense, Misaligned, Padded, Ragged, Transposed, Permuted, ColumnMajor, Stepped, Reversed, Flipped];

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::WRITABLE.into_iter().chain([Repeated, Constant])
    }

    pub fn is_writable(self) -> bool {
        !matches!(self, Repeated | Constant)
    }

    /// Arrays that lie end to end along `axis` in one buffer: where the whole lies, and where each does.
    pub fn place_joined(self, shapes: &[&[usize]], axis: usize) -> (Placement, Vec<Placement>) {
        let mut shape = shapes[0].to_vec();
        shapes[1..].iter().for_each(|part| shape[axis] += part[axis]);
        let (whole, mut end) = (self.place(&shape), 0);
        if shapes.len() == 1 {
            return (whole.clone(), vec![whole]);
        }
        let part = |part: &&[usize]| {
            end += part[axis];
            whole.narrow(axis, end - part[axis], part[axis])
        };
        let parts = shapes.iter().map(part).collect();
        (whole, parts)
    }

    pub fn place(self, shape: &[usize]) -> Placement {
        let rank = shape.len();
        let mut finest_first: Vec<usize> = (0..rank).rev().collect();
        match self {
            Transposed if rank >= 2 => finest_first.swap(0, 1),
            Permuted if rank >= 3 => finest_first.swap(1, 2),
            ColumnMajor => finest_first.reverse(),
            Drawn(seed) => return drawn(finest_first, shape, Noise(seed.into())),
            _ => {}
        }
        let mut strides = vec![0; rank];
        let (mut span, mut first) =
            (if self == Stepped { 3 } else { 1 }, GUARD + usize::from(self == Misaligned));
        for axis in finest_first {
            let (extent, last) = (shape[axis].max(1), axis == rank - 1);
            if (self == Repeated && axis == 0) || (self == Constant && last) {
                continue;
            }
            strides[axis] = span as isize;
            if self == Reversed || (self == Flipped && axis == 0) {
                strides[axis] *= -1;
                first += (extent - 1) * span;
            }
            span = match self {
                Padded if last => (extent + 1).next_multiple_of(32),
                Ragged if last => (extent + 1) | 1,
                _ => span * extent,
            };
        }
        Placement { shape: shape.to_vec(), strides, first, len: span + 2 * GUARD }
    }
}

fn drawn(mut finest_first: Vec<usize>, shape: &[usize], mut dice: Noise) -> Placement {
    let rank = shape.len();
    for _ in 0..dice.below(rank + 1) {
        finest_first.swap(dice.below(rank), dice.below(rank));
    }
    let (mut strides, mut span) = (vec![0; rank], dice.pick(&[1, 1, 1, 1, 2, 3]));
    let offset = dice.below(64);
    let mut first = GUARD + offset;
    for axis in finest_first {
        let (extent, backwards) = (shape[axis].max(1), dice.one_in(5));
        strides[axis] = if backwards { -(span as isize) } else { span as isize };
        first += if backwards { (extent - 1) * span } else { 0 };
        span = span * extent + dice.pick(&[0, 0, 0, 1, 2, 8]);
    }
    Placement { shape: shape.to_vec(), strides, first, len: offset + span + 2 * GUARD }
}

/// Where an array's elements lie in a buffer.
#[derive(Clone)]
pub struct Placement {
    pub shape: Vec<usize>,
    strides: Vec<isize>,
    /// The element whose indices are all 0.
    pub first: usize,
    /// The buffer's length, guards included.
    pub len: usize,
}

impl Placement {
    pub fn layout(&self) -> rooflight::Result<Layout> {
        Layout::strided(&self.shape, &self.strides)
    }

    pub fn offsets(&self) -> Offsets {
        Offsets::new(self.shape.iter().copied().zip(self.strides.iter().copied())).from(self.first)
    }

    /// From the lowest of its elements to the highest.
    pub fn reach(&self) -> Range<usize> {
        if self.shape.contains(&0) {
            return self.first..self.first;
        }
        let ends =
            self.shape.iter().zip(&self.strides).map(|(&extent, stride)| (extent as isize - 1) * stride);
        let (down, up) = ends.fold((0, 1), |(down, up), end| (down + end.min(0), up + end.max(0)));
        self.first.wrapping_add_signed(down)..self.first.wrapping_add_signed(up)
    }

    /// `extent` entries of an axis, from `start` on.
    pub fn narrow(&self, axis: usize, start: usize, extent: usize) -> Self {
        let mut part = self.clone();
        part.shape[axis] = extent;
        Self { first: self.first.wrapping_add_signed(start as isize * self.strides[axis]), ..part }
    }
}

/// The offsets of strided elements, in row-major order.
#[derive(Clone)]
pub struct Offsets {
    /// Extent, stride and current index, from the innermost axis outwards.
    axes: [(usize, isize, usize); MAX_RANK],
    next: usize,
    left: usize,
}

impl Offsets {
    fn new(extents_and_strides: impl DoubleEndedIterator<Item = (usize, isize)>) -> Self {
        let mut axes = [(1, 0, 0); MAX_RANK];
        for (axis, (extent, stride)) in axes.iter_mut().zip(extents_and_strides.rev()) {
            *axis = (extent, stride, 0);
        }
        Self { axes, next: 0, left: axes.iter().map(|axis| axis.0).product() }
    }

    /// Along the axes of a row-major `shape` that pass `keep`.
    pub fn along(shape: &[usize], keep: impl Fn(usize) -> bool) -> Self {
        let kept = (0..shape.len()).filter(|&axis| keep(axis));
        Self::new(kept.map(|axis| (shape[axis], stride(shape, axis) as isize)))
    }

    /// Of a row-major array of shape `from`, as it broadcasts to `to`.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Self {
        Self::new((0..to.len()).map(|axis| match (axis + from.len()).checked_sub(to.len()) {
            Some(own) if from[own] != 1 => (to[axis], stride(from, own) as isize),
            _ => (to[axis], 0),
        }))
    }

    pub fn from(&self, first: usize) -> Self {
        Self { next: first, ..self.clone() }
    }
}

impl Iterator for Offsets {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        let current = self.next;
        for (extent, stride, index) in &mut self.axes {
            *index += 1;
            self.next = self.next.wrapping_add_signed(*stride);
            if index < extent {
                break;
            }
            *index = 0;
            self.next = self.next.wrapping_add_signed(-*stride * *extent as isize);
        }
        Some(current)
    }
}

/// The one that they all broadcast to.
pub fn common_shape<'a>(shapes: impl Iterator<Item = &'a Vec<usize>> + Clone) -> Vec<usize> {
    let mut common = vec![1; shapes.clone().map(Vec::len).max().unwrap_or(0)];
    for shape in shapes {
        let extents = common.iter_mut().rev().zip(shape.iter().rev());
        extents.filter(|(_, own)| **own != 1).for_each(|(extent, own)| *extent = *own);
    }
    common
}

/// The stride of an axis in a row-major array.
pub fn stride(shape: &[usize], axis: usize) -> usize {
    shape[axis + 1..].iter().product()
}

/// Resolves an axis number that may count from the end.
pub fn axis_of(shape: &[usize], axis: isize) -> usize {
    axis.rem_euclid(shape.len() as isize) as usize
}
