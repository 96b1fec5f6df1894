//! The index space of a dispatch, and how one that no binding can hold is cut into pieces.

use std::ops::Range;

use super::buffers::split_address;
use crate::error::{Result, ensure};
use crate::plan::{Axis, OUT, Origin, OutputLine, ROW_OPERANDS};
use crate::{DType, MAX_RANK};

/// The most operands that a kernel has: those of a row program, and its states.
pub const SLOTS: usize = ROW_OPERANDS + 1;
pub const MAX_AXES: usize = MAX_RANK + 4;
/// Shaders count in 32 bits, and keep one for the sign.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// What an operand is an array of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Of(DType),
    /// A fold's partial result.
    State,
}

impl Item {
    pub fn size(self) -> usize {
        match self {
            Self::Of(dtype) => dtype.size(),
            Self::State => 16,
        }
    }
}

/// Where an operand is at the index of all zeros. With no item it is unused, or a count that has no memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Start {
    pub item: Option<Item>,
    /// An address, or the count.
    pub at: usize,
    /// The extent of one more axis, along which only its shader moves, as through a table. It is 0 if there is none.
    pub entries: usize,
    pub entry_stride: isize,
}

impl Start {
    pub fn of(item: Item, at: usize) -> Self {
        Self { item: Some(item), ..Self::count(at) }
    }

    pub fn count(at: usize) -> Self {
        Self { at, ..Self::default() }
    }

    pub fn with_entries(self, entries: usize, entry_stride: isize) -> Self {
        Self { entries, entry_stride, ..self }
    }

    /// One entry alone.
    pub fn entry(self, entry: usize) -> Self {
        self.offset(entry as isize * self.entry_stride).with_entries(0, 0)
    }

    pub fn size(self) -> usize {
        self.item.map_or(1, Item::size)
    }

    pub fn offset(self, elements: isize) -> Self {
        Self { at: self.at.wrapping_add_signed(elements * self.size() as isize), ..self }
    }
}

impl From<Origin> for Start {
    fn from(origin: Origin) -> Self {
        Self::of(Item::Of(origin.dtype), origin.address.addr())
    }
}

/// Its elements are the entries.
impl From<OutputLine> for Start {
    fn from(line: OutputLine) -> Self {
        Self::from(line.origin).with_entries(line.length, line.step)
    }
}

/// How an operand lies along its vectors. A unit is a vector's bytes, or 16 if it has more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Dense, and every vector starts on a unit.
    Aligned,
    /// Dense. A load takes the units that hold its elements, and shifts them into place.
    Shifted,
    /// One element at a time.
    Strided,
    /// The whole vector is one element.
    Broadcast,
    /// No memory: an option that is not used, or a count that is kept as an offset.
    Absent,
}

impl Access {
    pub const ALL: [Self; 5] = [Self::Aligned, Self::Shifted, Self::Strided, Self::Broadcast, Self::Absent];

    pub fn is_dense(self) -> bool {
        matches!(self, Self::Aligned | Self::Shifted)
    }

    /// For vectors of `vector` elements along `axis`, which start at the multiples of `vector`.
    pub fn of(space: &Space, slot: usize, vector: usize, axis: usize) -> Self {
        let start = space.starts[slot];
        let (step, bytes) = (space.axes[axis].strides[slot], vector * start.size());
        let unit = bytes.min(16);
        let mut offsets = space.line_offsets(slot, axis);
        match step {
            _ if start.item.is_none() => Self::Absent,
            0 if vector > 1 => Self::Broadcast,
            _ if bytes < 4 || (vector > 1 && step != 1) => Self::Strided,
            _ if start.at.is_multiple_of(unit) && offsets.all(|offset| offset.is_multiple_of(unit)) => {
                Self::Aligned
            }
            _ => Self::Shifted,
        }
    }

    /// For a kernel that does not cut its vectors where this operand is aligned, and so cannot store them whole.
    pub fn unshifted(self) -> Self {
        if self == Self::Shifted { Self::Strided } else { self }
    }
}

/// The same axis for any kernel's operands.
pub fn widened<const N: usize>(axis: &Axis<N>) -> Axis<SLOTS> {
    Axis {
        extent: axis.extent,
        strides: std::array::from_fn(|slot| axis.strides.get(slot).map_or(0, |&own| own)),
    }
}

/// Some of a kernel's operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slots(u32);

impl Slots {
    pub fn insert(&mut self, slot: usize) {
        self.0 |= 1 << slot;
    }

    pub fn contains(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }

    fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        let unless_empty = |bits: u32| (bits != 0).then_some(bits);
        std::iter::successors(unless_empty(self.0), move |bits| unless_empty(bits & (bits - 1)))
            .map(|bits| bits.trailing_zeros() as usize)
    }
}

impl FromIterator<usize> for Slots {
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        Self(slots.into_iter().fold(0, |bits, slot| bits | 1 << slot))
    }
}

#[derive(Clone, Debug)]
pub struct Space {
    /// On the heap, like the axes, since a call moves its space several times.
    pub starts: Box<[Start; SLOTS]>,
    pub axes: Vec<Axis<SLOTS>>,
    /// An axis that adds no elements: the rows of a table, or the slices of a line.
    pub uncounted: Option<usize>,
    /// The operands that its kernels write.
    pub written: Slots,
}

/// The operands that share a binding.
pub struct Group {
    pub slots: Slots,
    /// The addresses that the binding must show.
    pub reach: Range<usize>,
    /// Whether any operand in its buffer is written.
    pub is_written: bool,
    /// Whether that buffer holds other operands too, which the binding must keep clear of.
    pub has_neighbours: bool,
}

impl Space {
    pub fn new(
        origins: impl IntoIterator<Item = Option<Origin>>,
        axes: impl IntoIterator<Item = Axis<SLOTS>>,
    ) -> Self {
        let mut starts = Box::new([Start::default(); SLOTS]);
        starts
            .iter_mut()
            .zip(origins)
            .for_each(|(start, own)| *start = own.map(Start::from).unwrap_or_default());
        let written = Slots::from_iter([OUT]);
        Self { starts, axes: axes.into_iter().collect(), uncounted: None, written }
    }

    /// Leaves a slot unused.
    pub fn remove(&mut self, slot: usize) {
        self.starts[slot] = Start::default();
        self.axes.iter_mut().for_each(|axis| axis.strides[slot] = 0);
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
        let start = &self.starts[slot];
        let spans = self.axes.iter().map(|axis| axis.strides[slot] * (axis.extent - 1) as isize);
        let spans = spans.chain([start.entry_stride * start.entries.saturating_sub(1) as isize]);
        let (below, above) =
            spans.fold((0, 0), |(below, above), span| (below + span.min(0), above + span.max(0)));
        start.offset(below).at..start.offset(above + 1).at
    }

    /// The distances in bytes between an operand's lines along `axis`, and between its entries.
    pub fn line_offsets(&self, slot: usize, axis: usize) -> impl Iterator<Item = usize> {
        let others =
            self.axes.iter().enumerate().filter(move |&(other, own)| other != axis && own.extent > 1);
        let start = &self.starts[slot];
        let entries = (start.entries > 1).then_some(start.entry_stride);
        let strides = others.map(move |(_, other)| other.strides[slot]).chain(entries);
        strides.map(|stride| stride.unsigned_abs() * start.size())
    }

    /// An operand, and if its buffer is written, all those whose bindings would overlap its own or theirs.
    pub fn bound_with(&self, slot: usize, written: Slots) -> Group {
        let bound = |slot| {
            let reach = self.reach(slot);
            reach.start / BINDING_ALIGNMENT * BINDING_ALIGNMENT..reach.end.next_multiple_of(16)
        };
        let buffer = |slot: usize| self.starts[slot].item.map(|_| split_address(self.starts[slot].at).0);
        let (own, mut slots, mut reach) = (buffer(slot), Slots::from_iter([slot]), bound(slot));
        if !written.iter().any(|other| own.is_some() && buffer(other) == own) {
            return Group { slots, reach, is_written: false, has_neighbours: false };
        }
        let beside: Slots = (0..SLOTS).filter(|&other| buffer(other) == own).collect();
        while let Some((other, own)) = (beside.without(slots).iter())
            .map(|other| (other, bound(other)))
            .find(|(_, own)| own.start < reach.end && reach.start < own.end)
        {
            slots.insert(other);
            reach = reach.start.min(own.start)..reach.end.max(own.end);
        }
        Group { slots, reach, is_written: true, has_neighbours: beside != slots }
    }

    /// Operands that need more than `limit` bytes bound.
    fn oversized(&self, limit: usize) -> Option<Group> {
        let is_used = |&slot: &usize| {
            self.starts[slot].item.is_some() || self.axes.iter().any(|axis| axis.strides[slot] != 0)
        };
        (0..SLOTS).filter(is_used).find_map(|slot| {
            let limit = if self.starts[slot].item.is_some() { limit } else { MAX_ELEMENTS };
            Some(self.bound_with(slot, self.written)).filter(|group| group.reach.len() > limit)
        })
    }

    pub fn narrowed(&self, axis: usize, part: Range<usize>) -> Self {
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
                let widest =
                    |group: &Group| group.slots.iter().map(|slot| strides[slot].unsigned_abs()).max();
                (extent - 1) * oversized.as_ref().and_then(widest).unwrap_or(1)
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
        let (elements, bytes) = (self.elements(), self.oversized(limit).map_or(0, |group| group.reach.len()));
        ensure!(
            bytes == 0,
            Unsupported,
            "data that must be read together spans {bytes} bytes, past this adapter's limit of {limit} for one \
             binding; split it"
        );
        ensure!(
            elements <= MAX_ELEMENTS,
            Unsupported,
            "one line has {elements} elements, past the shaders' limit of {MAX_ELEMENTS}; split it"
        );
        Ok(())
    }
}

/// No adapter needs a coarser alignment of a binding's offset.
const BINDING_ALIGNMENT: usize = 256;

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
        assert!(pieces.iter().all(|piece| piece.oversized(1 << 16).is_none() && piece.axes[1].extent == 100));
        assert!(pieces.windows(2).all(|pair| pair[0].reach(0).end == pair[1].reach(0).start));
        assert_eq!(pieces.iter().map(Space::elements).sum::<usize>(), 100_000);
    }

    #[test]
    fn operands_share_a_binding_only_if_they_overlap_in_a_buffer_that_is_written() {
        let at = |offset: usize| Origin {
            address: std::ptr::without_provenance_mut((1 << 40) + offset),
            dtype: DType::U8,
        };
        let space = Space::new(
            [0, 1800, 900, 4096].map(|offset| Some(at(offset))),
            [widened(&Axis { extent: 1000, strides: [1; 4] })],
        );
        let chain = space.bound_with(1, space.written);
        assert_eq!((chain.slots, chain.reach.len()), (Slots::from_iter(0..3), 2800));
        assert!(chain.has_neighbours && space.bound_with(3, space.written).has_neighbours);
        let read = space.bound_with(1, Slots::default());
        assert_eq!((read.slots, read.has_neighbours), (Slots::from_iter([1]), false));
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
