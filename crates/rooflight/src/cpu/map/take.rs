//! Values that follow from a place: positions, and the entries of tables.

use super::strip::Strip;
use crate::DType;
use crate::cpu::simd::{Isa, vectorize, with_format};
use crate::cpu::streaming;
use crate::cpu::tile::{Patch, fill_bits, prefetch_span};
use crate::cpu::tuning::PREFETCH_BYTES;

/// Packs at `to` the offset of each element of a patch that has no memory.
pub unsafe fn count(isa: Isa, patch: Patch, to: *mut u8) {
    let size = patch.origin.dtype.size();
    let (first, strides) =
        ((patch.origin.address.addr() / size) as u64, [patch.row_stride, patch.column_stride]);
    if size == 4 {
        numbers(isa, first, strides, patch, to, |number| number as u32)
    } else {
        numbers(isa, first, strides, patch, to, std::convert::identity)
    }
}

/// Packs at `to` the address of each element, as a u64.
pub unsafe fn addresses(isa: Isa, patch: Patch, to: *mut u8) {
    let strides =
        [patch.row_stride, patch.column_stride].map(|stride| stride * patch.origin.dtype.size() as isize);
    numbers(isa, patch.origin.address.expose_provenance() as u64, strides, patch, to, std::convert::identity)
}

unsafe fn numbers<T>(
    isa: Isa,
    first: u64,
    [down, along]: [isize; 2],
    Patch { rows, columns, .. }: Patch,
    to: *mut u8,
    narrow: impl Fn(u64) -> T,
) {
    vectorize!(isa, |simd| for row in 0..rows {
        let mut number = first.wrapping_add_signed((row as isize * down) as i64);
        for column in 0..columns {
            to.cast::<T>().add(row * columns + column).write(narrow(number));
            number = number.wrapping_add_signed(along as i64);
        }
    })
}

/// The entry that an index means, if it is in range.
#[inline(always)]
pub fn place_of(index: i64, extent: usize) -> Option<isize> {
    let place = index.wrapping_add(index >> 63 & extent as i64);
    ((place as u64) < extent as u64).then_some(place as isize)
}

/// The kernel of [`Action::Take`](super::instruction::Action::Take). A vector's gather would be no faster.
pub fn gather(index: DType, entry: DType) -> unsafe fn(&Strip, usize, isize) {
    unsafe fn of<Index: Copy + Into<i64>, T: Copy>(&strip: &Strip, extent: usize, stride: isize) {
        for i in 0..strip.count {
            let table = std::ptr::with_exposed_provenance::<T>(*strip.b.cast::<u64>().add(i) as usize);
            let place = place_of((*strip.a.cast::<Index>().add(i)).into(), extent);
            let from = place.map_or(strip.c.cast(), |place| table.wrapping_offset(place * stride));
            strip.to.cast::<T>().add(i).write(*from);
        }
    }
    with_format!(index, [I32: i32, I64: i64], |Index| match entry.size() {
        1 => of::<Index, u8>,
        2 => of::<Index, u16>,
        4 => of::<Index, u32>,
        _ => of::<Index, u64>,
    })
}

/// A table's axis, and the bits that an index out of range gives.
#[derive(Clone, Copy)]
pub struct TableAxis {
    pub extent: usize,
    pub stride: isize,
    pub missing: u64,
}

impl TableAxis {
    /// Copies the dense rows of `table`, each moved along the axis by its index, to those of `to`.
    pub unsafe fn copy_rows(self, isa: Isa, table: Patch, indices: *const i64, to: Patch, streams: bool) {
        let bytes = table.columns * table.origin.dtype.size();
        let source = |row: usize| {
            let place = place_of(*indices.add(row), self.extent)?;
            Some(table.origin.offset(row as isize * table.row_stride + place * self.stride).address)
        };
        // No prefetcher can guess where a row starts.
        let lead = PREFETCH_BYTES.div_ceil(bytes);
        let prefetch_row = |row| source(row).inspect(|&from| prefetch_span(from, bytes.min(PREFETCH_BYTES)));
        (0..lead.min(table.rows)).for_each(|row| _ = prefetch_row(row));
        for row in 0..table.rows {
            if row + lead < table.rows {
                prefetch_row(row + lead);
            }
            let to = to.origin.offset(row as isize * to.row_stride);
            match source(row) {
                Some(from) if streams => streaming::copy(isa, from, to.address, bytes),
                Some(from) => to.address.copy_from_nonoverlapping(from, bytes),
                None => fill_bits(isa, self.missing, to, table.columns),
            }
        }
    }
}
