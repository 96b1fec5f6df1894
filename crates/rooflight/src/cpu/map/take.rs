//! Values that follow from a place: positions, and the entries of tables.

use super::strip::Strip;
use crate::cpu::simd::{Isa, prefetch, vectorize};
use crate::cpu::tile::{Patch, fill_bits};
use crate::cpu::tuning::CACHE_LINE;
use crate::plan::Origin;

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
fn entry(index: i64, extent: usize) -> Option<isize> {
    let entry = if index < 0 { index.wrapping_add(extent as i64) } else { index };
    ((entry as u64) < extent as u64).then_some(entry as isize)
}

/// [`Action::Take`](super::instruction::Action::Take), of elements of this size.
pub unsafe fn gather(isa: Isa, strip: Strip, size: usize, extent: usize, stride: isize) {
    unsafe fn of<T: Copy>(isa: Isa, strip: Strip, extent: usize, stride: isize) {
        vectorize!(isa, |simd| for i in 0..strip.count {
            let table = std::ptr::with_exposed_provenance::<T>(*strip.b.cast::<u64>().add(i) as usize);
            let entry = entry(*strip.a.cast::<i64>().add(i), extent);
            let from = entry.map_or(strip.c.cast(), |entry| table.wrapping_offset(entry * stride));
            strip.to.cast::<T>().add(i).write(*from);
        })
    }
    match size {
        1 => of::<u8>(isa, strip, extent, stride),
        2 => of::<u16>(isa, strip, extent, stride),
        4 => of::<u32>(isa, strip, extent, stride),
        _ => of::<u64>(isa, strip, extent, stride),
    }
}

/// A table's axis, and the bits that an index out of range gives.
#[derive(Clone, Copy)]
pub struct TableAxis {
    pub extent: usize,
    pub stride: isize,
    pub missing: u64,
}

impl TableAxis {
    /// The dense rows of `table`, each moved along the axis by its index. Several are packed in `buffer`.
    pub unsafe fn rows(self, isa: Isa, table: Patch, indices: *const i64, buffer: *mut u8) -> *mut u8 {
        let (dtype, bytes) = (table.origin.dtype, table.columns * table.origin.dtype.size());
        let source = |row: usize| {
            let entry = entry(*indices.add(row), self.extent)?;
            Some(table.origin.offset(row as isize * table.row_stride + entry * self.stride).address)
        };
        if let (1, Some(from)) = (table.rows, source(0)) {
            return from;
        }
        // No prefetcher can guess where a row starts.
        for from in (0..table.rows).filter_map(source) {
            prefetch(from);
            prefetch(from.wrapping_add(CACHE_LINE.min(bytes - 1)));
        }
        for row in 0..table.rows {
            let to = Origin { address: buffer.add(row * bytes), dtype };
            match source(row) {
                Some(from) => to.address.copy_from_nonoverlapping(from, bytes),
                None => fill_bits(isa, self.missing, to, table.columns),
            }
        }
        buffer
    }
}
