//! The index space of a dispatch, and how one that no binding can hold is cut into pieces.

use std::ops::Range;

use arrayvec::ArrayVec;

use crate::error::{Result, ensure};
use crate::plan::{Axis, Origin};
use crate::{DType, MAX_RANK};

/// The most operands that a kernel has.
pub const SLOTS: usize = 9;
pub const MAX_AXES: usize = MAX_RANK + 4;
/// Shaders count in 32 bits, and keep one for the sign.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Of(DType),
    /// A fold's partial result.
    State,
}

impl Element {
    pub fn size(self) -> usize {
        match self {
            Self::Of(dtype) => dtype.size(),
            Self::State => 16,
        }
    }
}

/// Where an operand is at the index of all zeros. With no element it is unused, or a count that has no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Start {
    pub element: Option<Element>,
    /// An address, or the count.
    pub at: usize,
}

impl Start {
    pub fn size(self) -> usize {
        self.element.map_or(1, Element::size)
    }

    pub fn offset(self, elements: isize) -> Self {
        Self { at: self.at.wrapping_add_signed(elements * self.size() as isize), ..self }
    }
}

impl From<Origin> for Start {
    fn from(origin: Origin) -> Self {
        Self { element: Some(Element::Of(origin.dtype)), at: origin.address.addr() }
    }
}

/// The same axis for any kernel's operands.
pub fn widened<const N: usize>(axis: &Axis<N>) -> Axis<SLOTS> {
    Axis {
        extent: axis.extent,
        strides: std::array::from_fn(|slot| axis.strides.get(slot).map_or(0, |&own| own)),
    }
}

#[derive(Clone, Debug)]
pub struct Space {
    pub starts: [Start; SLOTS],
    pub axes: ArrayVec<Axis<SLOTS>, MAX_AXES>,
    /// An axis that adds no elements: the rows of a table, or the slices of a line.
    pub uncounted: Option<usize>,
}

impl Space {
    pub fn new(
        origins: impl IntoIterator<Item = Option<Origin>>,
        axes: impl IntoIterator<Item = Axis<SLOTS>>,
    ) -> Self {
        let mut starts = [Start::default(); SLOTS];
        starts
            .iter_mut()
            .zip(origins)
            .for_each(|(start, own)| *start = own.map(Start::from).unwrap_or_default());
        Self { starts, axes: axes.into_iter().collect(), uncounted: None }
    }

    pub fn rank(&self) -> usize {
        self.axes.len()
    }

    pub fn elements(&self) -> usize {
        let walked = (0..self.rank()).filter(|&axis| Some(axis) != self.uncounted);
        walked.map(|axis| self.axes[axis].extent).product()
    }

    /// From the lowest address of an operand to the end of its highest.
    pub fn reach(&self, slot: usize) -> Range<usize> {
        let spans = self.axes.iter().map(|axis| axis.strides[slot] * (axis.extent - 1) as isize);
        let (below, above) =
            spans.fold((0, 0), |(below, above), span| (below + span.min(0), above + span.max(0)));
        self.starts[slot].offset(below).at..self.starts[slot].offset(above + 1).at
    }

    /// The bytes of a binding that would show all of an operand.
    pub fn bound_bytes(&self, slot: usize) -> usize {
        let reach = self.reach(slot);
        reach.end.next_multiple_of(16) - reach.start / BINDING_ALIGNMENT * BINDING_ALIGNMENT
    }

    /// An operand that needs more than `limit` bytes bound.
    fn oversized(&self, limit: usize) -> Option<usize> {
        let limit_of = |slot: usize| if self.starts[slot].element.is_some() { limit } else { MAX_ELEMENTS };
        (0..SLOTS).find(|&slot| self.bound_bytes(slot) > limit_of(slot))
    }

    fn narrowed(&self, axis: usize, part: Range<usize>) -> Self {
        let mut piece = self.clone();
        for (start, stride) in piece.starts.iter_mut().zip(self.axes[axis].strides) {
            *start = start.offset(stride * part.start as isize);
        }
        piece.axes[axis].extent = part.len();
        piece
    }

    /// Pieces that each fit bindings of `limit` bytes, and have at `most` so many elements, which is no less than a line.
    /// Only the first `free` axes are cut.
    pub fn pieces(self, free: usize, limit: usize, most: usize) -> Result<Vec<Self>> {
        let (mut pieces, mut uncut) = (Vec::new(), vec![self]);
        while let Some(piece) = uncut.pop() {
            let oversized = piece.oversized(limit);
            if oversized.is_none() && piece.elements() <= most.min(MAX_ELEMENTS) {
                pieces.push(piece);
                continue;
            }
            (0..free).fold(piece.clone(), |one, axis| one.narrowed(axis, 0..1)).check_line(limit)?;
            let span = |&axis: &usize| {
                let Axis { extent, strides } = piece.axes[axis];
                (extent - 1) * oversized.map_or(1, |slot| strides[slot].unsigned_abs())
            };
            let axis = (0..free).max_by_key(span).expect("one line fits, so there are more");
            // A cut at a power of two keeps the alignment that the whole has.
            let extent = piece.axes[axis].extent;
            let cut = extent.next_power_of_two() / 2;
            uncut.extend([piece.narrowed(axis, cut..extent), piece.narrowed(axis, 0..cut)]);
        }
        Ok(pieces)
    }

    fn check_line(&self, limit: usize) -> Result<()> {
        let (elements, bytes) =
            (self.elements(), self.oversized(limit).map_or(0, |slot| self.bound_bytes(slot)));
        ensure!(
            bytes == 0,
            Unsupported,
            "data that must be read together spans {bytes} bytes, past this adapter's limit of {limit} for one \
             binding; split it"
        );
        ensure!(
            elements <= MAX_ELEMENTS,
            Unsupported,
            "one line has {elements} elements, past the limit of {MAX_ELEMENTS} on wgpu; split it"
        );
        Ok(())
    }
}

/// No adapter needs a coarser alignment of a binding's offset.
pub const BINDING_ALIGNMENT: usize = 256;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn matrix(rows: usize, columns: usize, row_stride: isize) -> Space {
        let x = Origin { address: std::ptr::without_provenance_mut(1 << 40), dtype: DType::F32 };
        let axes = [Axis { extent: rows, strides: [row_stride] }, Axis { extent: columns, strides: [1] }];
        Space::new([Some(x)], axes.iter().map(widened))
    }

    #[test]
    fn pieces_fit_and_cover_the_rows_in_order() {
        let pieces = matrix(1000, 100, 100).pieces(1, 1 << 16, MAX_ELEMENTS).unwrap();
        assert!(pieces.iter().all(|piece| piece.bound_bytes(0) <= 1 << 16 && piece.axes[1].extent == 100));
        assert!(pieces.windows(2).all(|pair| pair[0].reach(0).end == pair[1].reach(0).start));
        assert_eq!(pieces.iter().map(Space::elements).sum::<usize>(), 100_000);
    }

    #[test]
    fn what_just_fits_stays_whole() {
        assert_eq!(matrix(128, 128, 128).pieces(0, 1 << 16, MAX_ELEMENTS).unwrap().len(), 1);
    }

    #[test]
    fn a_line_past_the_limit_is_refused() {
        for space in [matrix(2, 20_000, 20_000), matrix(1 << 30, 4, 0)] {
            let error = space.pieces(0, 1 << 16, MAX_ELEMENTS).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Unsupported && error.to_string().contains("limit of"),
                "{error}"
            );
        }
    }
}
