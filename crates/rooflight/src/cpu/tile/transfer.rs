//! The way from a patch to a tile, and back.

use super::convert::convert;
use super::copy;
use super::patch::{Patch, Tile, TileBuffer};
use crate::DType;
use crate::cpu::simd::Isa;
use crate::cpu::tuning::PACKED_ROW;

impl Patch {
    /// As a tile of `dtype`: itself if it is one, or else a copy in `buffer`.
    #[inline]
    pub unsafe fn read(self, isa: Isa, dtype: DType, buffer: *mut u8) -> Tile {
        if self.is_tile_of(dtype) { self.tile() } else { self.copied(isa, dtype, buffer) }
    }

    unsafe fn copied(self, isa: Isa, dtype: DType, buffer: *mut u8) -> Tile {
        let tile = self.staged(dtype, buffer, self.rows * self.columns);
        let repeats = self.row_stride == 0;
        Self { rows: if repeats { 1 } else { self.rows }, ..self }.pack(isa, dtype, buffer);
        Tile { pitch: if repeats { 0 } else { tile.pitch }, ..tile }
    }

    /// Copies it to `to` as packed rows of `dtype`.
    pub unsafe fn pack(self, isa: Isa, dtype: DType, to: *mut u8) {
        self.packed_at(to, dtype).assign(isa, self);
    }

    /// Takes the contents of `tile`, which is packed unless it is this very patch.
    #[inline]
    pub unsafe fn write(self, isa: Isa, tile: Tile) {
        if tile.address != self.origin.address {
            self.assign(isa, self.packed_at(tile.address, tile.dtype));
        }
    }

    /// Copies and converts a patch of the same size, which does not overlap it.
    pub unsafe fn assign(self, isa: Isa, from: Self) {
        if self.origin.dtype == from.origin.dtype {
            copy::copy(isa, from, self);
        } else if self.is_packed() && from.is_packed() {
            convert(isa, from.origin, self.origin, self.rows * self.columns);
        } else if self.column_stride == 1 && from.column_stride == 1 && self.columns >= PACKED_ROW {
            for row in 0..self.rows as isize {
                let (from, to) =
                    (from.origin.offset(row * from.row_stride), self.origin.offset(row * self.row_stride));
                convert(isa, from, to, self.columns);
            }
        } else {
            self.assign_in_two_steps(isa, from);
        }
    }

    /// One side is packed. The other is copied to or from a packed buffer, in its own dtype.
    #[inline(never)]
    unsafe fn assign_in_two_steps(self, isa: Isa, from: Self) {
        let mut buffer = TileBuffer::new();
        let strided = if from.is_packed() { self } else { from };
        let between = self.packed_at(buffer.address(), strided.origin.dtype);
        between.assign(isa, from);
        self.assign(isa, between);
    }
}
