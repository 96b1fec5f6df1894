//! Moves bits between patches.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u16x16, u32x4};

use super::patch::{Patch, Tile};
use crate::cpu::simd::{Isa, each_vector, prefetch, read, unrolled, vectorize, with_mover, write};
use crate::cpu::tuning::{CACHE_LINE, MAX_LANES};
use crate::plan::Origin;

/// An element as an integer of its size.
trait Bits: Copy {
    /// [`transpose`], with the vectors that suit this size.
    unsafe fn transpose<S: Simd>(simd: S, from: Tile, to: Tile, rows: usize, columns: usize);
}

/// The vectors for a patch with a side that fits the first, for any other, and for that with registers of 64 bytes.
macro_rules! bits {
    ($($type:ty: $thin:ty, $usual:ty, $wide:ty;)*) => {$(
        impl Bits for $type {
            #[inline(always)]
            unsafe fn transpose<S: Simd>(simd: S, from: Tile, to: Tile, rows: usize, columns: usize) {
                let widest = if S::u8s::LEN == 64 { <$wide>::LEN } else { <$usual>::LEN };
                if <$thin>::LEN < widest && rows.min(columns) <= <$thin>::LEN {
                    transpose::<S, $thin>(simd, from, to, rows, columns)
                } else if const { S::u8s::LEN == 64 } {
                    transpose::<S, $wide>(simd, from, to, rows, columns)
                } else {
                    transpose::<S, $usual>(simd, from, to, rows, columns)
                }
            }
        }
    )*};
}

bits! {
    u8: u8x16<S>, u8x16<S>, u8x16<S>;
    u16: u16x8<S>, u16x8<S>, u16x16<S>;
    u32: u32x4<S>, S::u32s, S::u32s;
    u64: S::u64s, S::u64s, S::u64s;
}

/// Copies between two patches of one dtype and size that do not overlap.
pub unsafe fn copy(isa: Isa, from: Patch, to: Patch) {
    if from.column_stride == 1 && to.column_stride == 1 && to.columns > 1 {
        return copy_rows(isa, from, to);
    }
    if from.column_stride == 0 && to.column_stride == 1 {
        return fill_rows(isa, from, to);
    }
    match from.origin.dtype.size() {
        1 => rearrange::<u8>(isa, from, to),
        2 => rearrange::<u16>(isa, from, to),
        4 => rearrange::<u32>(isa, from, to),
        _ => rearrange::<u64>(isa, from, to),
    }
}

/// Writes `count` copies of the element at `from`.
pub unsafe fn fill(isa: Isa, from: *const u8, to: Origin, count: usize) {
    fill_rows(
        isa,
        Patch::line(Origin { address: from.cast_mut(), ..to }, count, 0),
        Patch::line(to, count, 1),
    );
}

/// As [`fill`], with the element in the low bits.
pub unsafe fn fill_bits(isa: Isa, bits: u64, to: Origin, count: usize) {
    let bits = if cfg!(target_endian = "big") { bits << (64 - 8 * to.dtype.size()) } else { bits };
    fill(isa, (&raw const bits).cast(), to, count);
}

/// Fills each dense row of `to` with the first element of that row of `from`.
#[inline(always)]
unsafe fn fill_rows(isa: Isa, from: Patch, to: Patch) {
    #[inline(always)]
    unsafe fn kernel<S: Simd>(simd: S, from: Patch, to: Patch) {
        let size = to.origin.dtype.size();
        for row in 0..to.rows as isize {
            let (source, target) = (
                from.origin.offset(row * from.row_stride).address,
                to.origin.offset(row * to.row_stride).address,
            );
            let word = match size {
                4 => u64::from(*source.cast::<u32>()) * 0x1_0000_0001,
                2 => u64::from(*source.cast::<u16>()) * 0x1_0001_0001_0001,
                1 => u64::from_ne_bytes([*source; 8]),
                _ => *source.cast(),
            };
            let words = S::u64s::splat(simd, word);
            each_vector(
                to.columns * size,
                S::u8s::LEN,
                #[inline(always)]
                |start, bytes| write(simd, target.add(start), bytes, words),
            );
        }
    }
    vectorize!(isa, |simd| kernel(simd, from, to))
}

unsafe fn copy_rows(isa: Isa, from: Patch, to: Patch) {
    #[inline(always)]
    unsafe fn each_row(from: Tile, to: Tile, rows: usize, start: usize, mover: impl Fn(*const u8, *mut u8)) {
        for row in 0..rows {
            let (source, target) = (from.row(row).add(start), to.row(row).add(start));
            prefetch(source.wrapping_offset(from.ahead));
            prefetch(target.wrapping_offset(to.ahead));
            mover(source, target);
        }
    }
    /// A cache line at a time. The last overlaps the one before.
    #[inline(always)]
    unsafe fn long_rows(from: Tile, to: Tile, rows: usize, bytes: usize) {
        for row in 0..rows {
            let [from, to] =
                [from, to].map(|tile| Tile { address: tile.row(row), pitch: CACHE_LINE as isize, ..tile });
            let mover = |from, to: *mut u8| to.copy_from_nonoverlapping(from, CACHE_LINE);
            each_row(from, to, (bytes - 1) / CACHE_LINE, 0, mover);
            each_row(from, to, 1, bytes - CACHE_LINE, mover);
        }
    }
    let bytes = to.columns * to.origin.dtype.size();
    let (rows, bytes) =
        if from.is_packed() && to.is_packed() { (1, to.rows * bytes) } else { (to.rows, bytes) };
    let (from, to) = (from.tile(), to.tile());
    if bytes > CACHE_LINE {
        vectorize!(isa, |simd| long_rows(from, to, rows, bytes))
    } else {
        with_mover!(bytes, |mover| each_row(from, to, rows, 0, mover))
    }
}

unsafe fn rearrange<T: Bits>(isa: Isa, from: Patch, to: Patch) {
    let (rows, columns) = (to.rows, to.columns);
    if rows > 1 && columns > 1 {
        // The side that is dense across the patch is the operand, and the other is the buffer.
        if to.column_stride == 1 && from.row_stride == 1 && from.column_stride != 0 {
            return transpose_patch::<T>(isa, from.transposed(), to, true);
        } else if from.column_stride == 1 && to.row_stride == 1 {
            return transpose_patch::<T>(isa, from, to.transposed(), false);
        }
    }
    let (from, to) =
        if rows > columns && columns < 8 { (from.transposed(), to.transposed()) } else { (from, to) };
    copy_elements::<T>(isa, from, to)
}

/// Any strides. The loops with constant ones are there for the compiler to vectorise.
unsafe fn copy_elements<T: Bits>(isa: Isa, from: Patch, to: Patch) {
    vectorize!(isa, |simd| for row in 0..to.rows as isize {
        let source = from.origin.address.cast::<T>().offset(row * from.row_stride);
        let target = to.origin.address.cast::<T>().offset(row * to.row_stride);
        let columns = 0..to.columns as isize;
        match (from.column_stride, to.column_stride) {
            (-1, 1) => columns.for_each(|i| *target.offset(i) = *source.offset(-i)),
            (1, -1) => columns.for_each(|i| *target.offset(-i) = *source.offset(i)),
            (step, stride) => columns.for_each(|i| *target.offset(i * stride) = *source.offset(i * step)),
        }
    })
}

/// `from` and `to` both have dense rows, and the rows of one are the columns of the other.
unsafe fn transpose_patch<T: Bits>(isa: Isa, from: Patch, to: Patch, reading: bool) {
    let (source, target) = (from.origin.address.cast::<T>(), to.origin.address.cast::<T>());
    if from.is_packed() && to.is_packed() {
        macro_rules! in_groups_of {
            ($($size:literal)*) => {
                match (from.rows, from.columns) {
                    $((rows, $size) => return unzip::<T, $size>(isa, source, target, rows),)*
                    $(($size, columns) => return zip::<T, $size>(isa, source, target, columns),)*
                    _ => {}
                }
            };
        }
        // The compiler vectorises no larger ones.
        in_groups_of!(2 3 4 5 6 7 8);
    }
    let (rows, columns) = (from.rows, from.columns);
    // So narrow a square is mostly padding too.
    if columns == 2 {
        return copy_elements::<T>(isa, from.transposed(), to);
    } else if rows == 2 {
        return copy_elements::<T>(isa, from, to.transposed());
    }
    let (mut from, mut to) = (from.tile(), to.tile());
    *(if reading { &mut to.ahead } else { &mut from.ahead }) = 0;
    vectorize!(isa, |simd| T::transpose(simd, from, to, rows, columns))
}

/// Deals `count` groups of `N` into `N` rows. A whole square of vectors would be mostly padding.
unsafe fn unzip<T: Bits, const N: usize>(isa: Isa, from: *const T, to: *mut T, count: usize) {
    vectorize!(isa, |simd| for group in 0..count {
        for row in 0..N {
            *to.add(row * count + group) = *from.add(group * N + row);
        }
    })
}

/// Undoes [`unzip`].
unsafe fn zip<T: Bits, const N: usize>(isa: Isa, from: *const T, to: *mut T, count: usize) {
    vectorize!(isa, |simd| for group in 0..count {
        for row in 0..N {
            *to.add(group * N + row) = *from.add(row * count + group);
        }
    })
}

/// Transposes `rows` by `columns` elements, a square of vectors at a time.
///
/// Only AVX-512 moves part of a vector cheaply. Elsewhere, where rows are packed, a vector runs on into the next row.
/// The squares that write too much come first, so that the right values follow.
#[inline(always)]
unsafe fn transpose<S: Simd, V: SimdBase<S>>(simd: S, from: Tile, to: Tile, rows: usize, columns: usize) {
    let size = size_of::<V::Element>();
    let packed = |tile: Tile, length: usize| S::u8s::LEN < 64 && tile.pitch == (length * size) as isize;
    let (may_overread, may_overwrite, whole) =
        (packed(from, columns), packed(to, rows), rows / V::LEN * V::LEN);
    let late = if whole < rows { V::LEN } else { 0 };
    for number in 0..rows.div_ceil(V::LEN) {
        let row = (number * V::LEN).checked_sub(late).unwrap_or(whole);
        for column in (0..columns.div_ceil(V::LEN)).map(|number| number * V::LEN) {
            let (height, width) = (V::LEN.min(rows - row), V::LEN.min(columns - column));
            let from = Tile { address: from.row(row).add(column * size), ..from };
            let to = Tile { address: to.row(column).add(row * size), ..to };
            let fits = |last: usize| last + V::LEN <= rows * columns;
            if height == V::LEN && width == V::LEN {
                transpose_square::<S, V>(simd, from, to, [V::LEN; 2], [V::LEN; 2]);
            } else if (may_overread && height == V::LEN && fits((row + height - 1) * columns + column))
                || (may_overwrite && width == V::LEN && fits((column + width - 1) * rows + row))
            {
                transpose_square::<S, V>(simd, from, to, [height, width], [V::LEN; 2]);
            } else {
                transpose_square::<S, V>(simd, from, to, [height, width], [width, height]);
            }
        }
    }
}

/// Reads `height` rows of `read_length` elements, and writes `width` rows of `written_length`.
#[inline(always)]
unsafe fn transpose_square<S: Simd, V: SimdBase<S>>(
    simd: S,
    from: Tile,
    to: Tile,
    [height, width]: [usize; 2],
    [read_length, written_length]: [usize; 2],
) {
    let size = size_of::<V::Element>();
    let mut square = [V::splat(simd, Default::default()); MAX_LANES];
    unrolled!(row < V::LEN, {
        if row < height {
            prefetch(from.row(row).wrapping_offset(from.ahead));
            square[row] = read(simd, from.row(row), read_length * size);
        }
    });
    let square = turned::<S, V>(square);
    unrolled!(column < V::LEN, {
        if column < width {
            prefetch(to.row(column).wrapping_offset(to.ahead));
            write(simd, to.row(column), written_length * size, square[column]);
        }
    });
}

/// The transposition of a square of vectors.
#[inline(always)]
unsafe fn turned<S: Simd, V: SimdBase<S>>(mut square: [V; MAX_LANES]) -> [V; MAX_LANES] {
    // AVX2 interleaves in one instruction only within each half of a register. So the quarters of the square change
    // places first, and each is then turned by itself.
    #[cfg(target_arch = "x86_64")]
    if const { S::u8s::LEN == 32 && size_of::<V>() == 32 } {
        let (side, mut rows) = (V::LEN / 2, [_mm256_setzero_si256(); 8]);
        unrolled!(row < V::LEN / 2, {
            let (upper, lower) = (transmute_copy(&square[row]), transmute_copy(&square[row + side]));
            rows[row] = _mm256_permute2x128_si256::<0x20>(upper, lower);
            rows[row + side] = _mm256_permute2x128_si256::<0x31>(upper, lower);
        }, 0 1 2 3);
        for _ in 0..side.ilog2() {
            let before = rows;
            unrolled!(pair < V::LEN / 2, {
                let first = 2 * pair / side * side + pair % (side / 2);
                let (a, b) = (before[first], before[first + side / 2]);
                (rows[2 * pair], rows[2 * pair + 1]) = match size_of::<V::Element>() {
                    4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                    _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
                };
            }, 0 1 2 3);
        }
        unrolled!(row < V::LEN, { square[row] = transmute_copy(&rows[row]) }, 0 1 2 3 4 5 6 7);
        return square;
    }
    // Each perfect shuffle rotates an element's index by a bit, until its row and its column have changed places.
    for _ in 0..V::LEN.ilog2() {
        let before = square;
        unrolled!(pair < V::LEN / 2, {
            let (low, high) = before[pair].interleave(before[pair + V::LEN / 2]);
            (square[2 * pair % MAX_LANES], square[(2 * pair + 1) % MAX_LANES]) = (low, high);
        });
    }
    square
}
