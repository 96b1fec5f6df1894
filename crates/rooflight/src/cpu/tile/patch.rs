//! Tiles, which kernels work on, and the patches of operands that they stand for.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use crate::DType;
use crate::cpu::simd::{At, Format, prefetch};
use crate::cpu::streaming;
use crate::cpu::tuning::{CACHE_LINE, PREFETCH_BYTES, ROW_GROUP, SHALLOW_BYTES, TILE};
use crate::plan::{Origin, Walk};

/// Room for a tile of any dtype.
#[repr(align(64))]
pub struct TileBuffer(MaybeUninit<[u64; TILE]>);

impl TileBuffer {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    pub fn address(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

/// Dense rows, in an operand or in a buffer. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Tile {
    pub address: *mut u8,
    pub dtype: DType,
    pub pitch: isize,
    /// From an element to one that will be wanted soon.
    pub ahead: isize,
    /// Whether that holds down columns too, however near it is.
    pub is_shallow: bool,
    /// Whether whole vectors are streamed to it. Its rows then start cache lines.
    pub streams: bool,
}

// SAFETY: it is only an address, as an `Origin` is.
unsafe impl Sync for Tile {}

impl Tile {
    /// Rows with no gap between them, which are in cache already.
    pub fn packed(address: *mut u8, dtype: DType, columns: usize) -> Self {
        Self {
            address,
            dtype,
            pitch: (columns * dtype.size()) as isize,
            ahead: 0,
            is_shallow: false,
            streams: false,
        }
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> *mut u8 {
        self.address.wrapping_offset(row as isize * self.pitch)
    }

    #[inline(always)]
    fn element<F: Format>(self, at: At) -> *mut u8 {
        self.row(at.row).wrapping_add(at.column * F::SIZE)
    }

    #[inline(always)]
    pub unsafe fn load<F: Format, S: Simd, V: SimdBase<S, Element = F::Lane>>(self, simd: S, at: At) -> V {
        F::load(simd, self.element::<F>(at), at.count)
    }

    #[inline(always)]
    pub unsafe fn store<F: Format, S: Simd, V: SimdBase<S, Element = F::Lane>>(self, at: At, lanes: V) {
        F::store(self.element::<F>(at), at.count, lanes)
    }

    #[inline(always)]
    fn prefetch<F: Format>(self, at: At) {
        // A sweep down columns is in a whole group of rows at once, so it must look at least that far.
        let group = self.pitch * ROW_GROUP as isize;
        let too_near =
            at.walk == Walk::Columns && !self.is_shallow && self.ahead != 0 && self.ahead.abs() < group.abs();
        prefetch(self.element::<F>(at).wrapping_offset(if too_near { group } else { self.ahead }));
    }

    /// A load that prefetches.
    #[inline(always)]
    pub unsafe fn stream_in<F: Format, S: Simd, V: SimdBase<S, Element = F::Lane>>(
        self,
        simd: S,
        at: At,
    ) -> V {
        self.prefetch::<F>(at);
        self.load::<F, S, V>(simd, at)
    }

    /// A store that prefetches, or else streams.
    #[inline(always)]
    pub unsafe fn stream_out<F: Format, S: Simd, V: SimdBase<S, Element = F::Lane>>(self, at: At, lanes: V) {
        // Down columns, more lines would be left part written than the processor can hold open.
        let fills_lines = at.walk == Walk::Rows || V::LEN * F::SIZE == CACHE_LINE;
        if cfg!(target_arch = "x86_64") && self.streams && fills_lines && at.count == V::LEN {
            let mut stored = MaybeUninit::<V>::uninit();
            F::store(stored.as_mut_ptr().cast(), V::LEN, lanes);
            return streaming::store(lanes.token(), self.element::<F>(at), V::LEN * F::SIZE, &stored);
        }
        self.prefetch::<F>(at);
        self.store::<F, S, V>(at, lanes)
    }
}

/// Prefetches `bytes` from `start` on.
#[inline(always)]
pub fn prefetch_span(start: *const u8, bytes: usize) {
    for offset in (0..bytes).step_by(CACHE_LINE) {
        prefetch(start.wrapping_add(offset));
    }
}

/// Rows and columns of an operand, under any strides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Patch {
    pub origin: Origin,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: isize,
    pub column_stride: isize,
    /// Whether it is in a buffer, after which there is nothing to prefetch.
    pub is_buffered: bool,
    /// Whether its columns are short lines, so that what comes next lies beside it and not below.
    pub is_shallow: bool,
}

impl Patch {
    pub fn new(origin: Origin, [rows, columns]: [usize; 2], [row_stride, column_stride]: [isize; 2]) -> Self {
        let row_stride = if rows == 1 { columns as isize } else { row_stride };
        Self {
            origin,
            rows,
            columns,
            row_stride,
            column_stride: if columns == 1 { 1 } else { column_stride },
            is_buffered: false,
            is_shallow: false,
        }
    }

    pub fn line(origin: Origin, length: usize, stride: isize) -> Self {
        Self::new(origin, [1, length], [0, stride])
    }

    /// Packed rows in a buffer.
    pub fn buffered(address: *mut u8, dtype: DType, [rows, columns]: [usize; 2]) -> Self {
        let origin = Origin { address, dtype };
        Self {
            origin,
            rows,
            columns,
            row_stride: columns as isize,
            column_stride: 1,
            is_buffered: true,
            is_shallow: false,
        }
    }

    /// The same number of rows and columns, packed in a buffer.
    pub fn packed_at(self, address: *mut u8, dtype: DType) -> Self {
        Self::buffered(address, dtype, [self.rows, self.columns])
    }

    pub fn transposed(self) -> Self {
        let turned = Self::new(self.origin, [self.columns, self.rows], [self.column_stride, self.row_stride]);
        Self { is_buffered: self.is_buffered, ..turned }
    }

    pub fn is_packed(self) -> bool {
        self.column_stride == 1 && self.row_stride == self.columns as isize
    }

    /// The same elements, if it is packed.
    pub fn as_one_row(self) -> Option<Self> {
        self.is_packed().then(|| Self::line(self.origin, self.rows * self.columns, 1))
    }

    pub(super) fn is_tile_of(self, dtype: DType) -> bool {
        self.column_stride == 1 && self.origin.dtype == dtype
    }

    /// Its rows where they lie. Only if they are dense can they be read that way.
    #[inline]
    pub fn tile(self) -> Tile {
        let size = self.origin.dtype.size();
        let pitch = self.row_stride * size as isize;
        let rows_ahead = || PREFETCH_BYTES.div_ceil(self.columns * size) as isize;
        let ahead = match self.is_packed() {
            _ if self.is_buffered => 0,
            true => PREFETCH_BYTES as isize,
            false if self.is_shallow => SHALLOW_BYTES as isize,
            false => pitch * rows_ahead(),
        };
        let is_shallow = self.is_shallow && !self.is_packed();
        Tile {
            address: self.origin.address,
            dtype: self.origin.dtype,
            pitch,
            ahead,
            is_shallow,
            streams: false,
        }
    }

    /// A tile that covers the same memory, if there is one. It may be in another order, so it is only to prefetch.
    pub fn footprint(self) -> Option<Tile> {
        if self.is_buffered {
            return None;
        } else if self.column_stride == 1 {
            return Some(self.tile());
        }
        self.transposed()
            .is_packed()
            .then(|| Tile::packed(self.origin.address, self.origin.dtype, self.columns))
    }

    /// Whether streaming stores would fill whole cache lines of it, but for the last.
    #[inline]
    pub fn can_stream(self) -> bool {
        let pitch = self.row_stride.unsigned_abs() | self.columns;
        let pitch = if self.rows == 1 { 0 } else { pitch * self.origin.dtype.size() };
        self.column_stride == 1 && (self.origin.address.addr() | pitch).is_multiple_of(CACHE_LINE)
    }

    /// As a tile of `dtype`: itself if it is one, which `streams` if it can, or else the room for one in `buffer`.
    #[inline]
    pub fn room(self, dtype: DType, buffer: *mut u8, streams: bool) -> Tile {
        if self.is_tile_of(dtype) {
            Tile { streams: streams && self.can_stream(), ..self.tile() }
        } else {
            self.staged(dtype, buffer, 0)
        }
    }

    /// A tile in `buffer`. If the patch is one span of memory, kernels prefetch that far into it as they work.
    pub(super) fn staged(self, dtype: DType, buffer: *mut u8, elements: usize) -> Tile {
        let wanted =
            self.origin.offset(elements as isize).address.addr().wrapping_sub(buffer.addr()) as isize;
        let is_span = !self.is_buffered && (self.is_packed() || self.transposed().is_packed());
        Tile { ahead: if is_span { wanted } else { 0 }, ..Tile::packed(buffer, dtype, self.columns) }
    }
}
