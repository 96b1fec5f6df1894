//! The sequences that an op along an axis treats apart: each line, or each segment of it.

use rooflight::{DType, View};

use crate::array::HostArray;
use crate::call::{Input, tensor};
use crate::data::{Data, Packing};
use crate::placement::{Offsets, axis_of, stride};

#[derive(Clone, Copy)]
pub struct Sequence {
    /// Its row-major index in an array that has an entry on the axis for each segment.
    pub number: usize,
    first: usize,
    stride: usize,
    len: usize,
}

impl Sequence {
    /// The row-major indices of its elements.
    pub fn indices(self, reverse: bool) -> impl Iterator<Item = usize> + Clone {
        (0..self.len)
            .map(move |step| self.first + self.stride * if reverse { self.len - 1 - step } else { step })
    }
}

/// Of a row-major array. With no offsets, each line is one segment.
pub fn sequences(
    shape: &[usize],
    axis: isize,
    offsets: Option<&HostArray>,
) -> impl Iterator<Item = Sequence> {
    let axis = axis_of(shape, axis);
    let cuts: Vec<usize> = match offsets {
        Some(offsets) => (0..offsets.len()).map(|entry| offsets.integer(entry) as usize).collect(),
        None => vec![0, shape[axis]],
    };
    let (count, stride) = (cuts.len() - 1, stride(shape, axis));
    let numbers = Offsets::along(&with_extent(shape, axis as isize, count), |other| other != axis);
    let lines: Vec<_> = Offsets::along(shape, |other| other != axis).zip(numbers).collect();
    (0..lines.len() * count).map(move |turn| {
        let ((first, number), segment) = (lines[turn / count], turn % count);
        let len = cuts[segment + 1] - cuts[segment];
        Sequence { number: number + segment * stride, first: first + cuts[segment] * stride, stride, len }
    })
}

pub fn with_extent(shape: &[usize], axis: isize, extent: usize) -> Vec<usize> {
    let mut changed = shape.to_vec();
    changed[axis_of(shape, axis)] = extent;
    changed
}

/// The offsets of `count` segments that fill `length`.
pub fn packed(packing: Packing, count: usize, length: usize) -> Input {
    tensor(DType::I64, &[count + 1]).holding(Data::Cuts(packing, length))
}

/// The offsets of segments of these lengths.
pub fn end_to_end(lengths: &[usize]) -> Input {
    let ends = lengths.iter().scan(0, |end, length| {
        *end += length;
        Some(*end as f64)
    });
    tensor(DType::I64, &[lengths.len() + 1]).holding(Data::Given([0.0].into_iter().chain(ends).collect()))
}

/// The offsets among a call's arguments, where they follow so many others.
pub fn offsets_after<'a>(args: &[crate::call::Arg<'a>], others: usize) -> Option<View<'a>> {
    args.get(others).map(|offsets| offsets.view())
}
