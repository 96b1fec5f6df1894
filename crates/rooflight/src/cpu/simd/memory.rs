//! Loads and stores of whole and partial registers.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::{MaybeUninit, transmute_copy};

use fearless_simd::prelude::*;

/// Reads `bytes`, from 1 to the size of `R`, and no more. The rest of the result is zero.
#[inline(always)]
pub unsafe fn read<S: Simd, R: Copy>(_: S, from: *const u8, bytes: usize) -> R {
    if bytes == size_of::<R>() {
        return from.cast::<R>().read_unaligned();
    }
    #[cfg(target_arch = "x86_64")]
    if const { S::u8s::LEN == 64 } {
        let mask = u64::MAX >> (64 - bytes);
        return match size_of::<R>() {
            64 => transmute_copy(&_mm512_maskz_loadu_epi8(mask, from.cast())),
            32 => transmute_copy(&_mm256_maskz_loadu_epi8(mask as u32, from.cast())),
            _ => transmute_copy(&_mm_maskz_loadu_epi8(mask as u16, from.cast())),
        };
    }
    #[cfg(target_arch = "x86_64")]
    if const { S::u8s::LEN == 32 && size_of::<R>() >= 16 } {
        // AVX2 masks whole words only.
        let (places, count) =
            (_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32((bytes / 4) as i32));
        let mask = _mm256_cmpgt_epi32(count, places);
        let mut words = match size_of::<R>() {
            16 => _mm256_zextsi128_si256(_mm_maskload_epi32(from.cast(), _mm256_castsi256_si128(mask))),
            _ => _mm256_maskload_epi32(from.cast(), mask),
        };
        if !bytes.is_multiple_of(4) {
            let rest = _mm256_set1_epi32(read_short(from.add(bytes / 4 * 4), bytes % 4) as i32);
            words = _mm256_or_si256(words, _mm256_and_si256(rest, _mm256_cmpeq_epi32(count, places)));
        }
        return transmute_copy(&[words; 2]);
    }
    // Gathered on the stack, the pieces would have to reach the cache before one load could take them all.
    let (whole, last) = (|word: usize| from.cast::<u64>().add(word).read_unaligned(), (bytes - 1) / 8);
    let rest = read_short(from.add(8 * last), bytes - 8 * last);
    transmute_copy(&if size_of::<R>() <= 8 || last == 0 { [rest, 0] } else { [whole(0), rest] })
}

/// From 1 to 8 bytes and then zeros, as two pieces that may overlap.
#[inline(always)]
unsafe fn read_short(from: *const u8, bytes: usize) -> u64 {
    macro_rules! both_ends {
        ($piece:ty) => {{
            let (piece, gap) = (
                |at| u64::from(<$piece>::from_le(from.add(at).cast::<$piece>().read_unaligned())),
                bytes - size_of::<$piece>(),
            );
            piece(0) | piece(gap) << (8 * gap)
        }};
    }
    match bytes {
        4.. => both_ends!(u32),
        2.. => both_ends!(u16),
        _ => u64::from(*from),
    }
    .to_le()
}

/// Writes the first `bytes` of `register`, from 1 to its size, and no more.
#[inline(always)]
pub unsafe fn write<S: Simd, R: Copy>(_: S, to: *mut u8, bytes: usize, register: R) {
    if bytes == size_of::<R>() {
        return to.cast::<R>().write_unaligned(register);
    }
    #[cfg(target_arch = "x86_64")]
    if const { S::u8s::LEN == 64 && size_of::<R>() >= 16 } {
        let mask = u64::MAX >> (64 - bytes);
        return match size_of::<R>() {
            64 => _mm512_mask_storeu_epi8(to.cast(), mask, transmute_copy(&register)),
            32 => _mm256_mask_storeu_epi8(to.cast(), mask as u32, transmute_copy(&register)),
            _ => _mm_mask_storeu_epi8(to.cast(), mask as u16, transmute_copy(&register)),
        };
    }
    let spilled = MaybeUninit::new(register);
    copy_short(spilled.as_ptr().cast(), to, bytes);
}

/// Copies from 1 to 32 bytes as two pieces that may overlap. A call to `memcpy` would spill every vector register.
#[inline(always)]
unsafe fn copy_short(from: *const u8, to: *mut u8, bytes: usize) {
    match bytes {
        16.. => both_ends::<16>(from, to, bytes),
        8.. => both_ends::<8>(from, to, bytes),
        4.. => both_ends::<4>(from, to, bytes),
        2.. => both_ends::<2>(from, to, bytes),
        _ => to.write(from.read()),
    }
}

/// Copies from one to two pieces.
#[inline(always)]
pub unsafe fn both_ends<const PIECE: usize>(from: *const u8, to: *mut u8, bytes: usize) {
    to.copy_from_nonoverlapping(from, PIECE);
    to.add(bytes - PIECE).copy_from_nonoverlapping(from.add(bytes - PIECE), PIECE);
}

/// Evaluates `$body` with `$mover` as a function from one address to another that copies `$bytes`, which are not 0. Up to
/// a cache line, that takes no branch.
macro_rules! with_mover {
    ($bytes:expr, |$mover:ident| $body:expr) => {
        with_mover!($bytes, $mover, $body, [1, 2, 4, 8, 16], [3 => 2, 5..8 => 4, 9..16 => 8, 17..=32 => 16, 33..=64 => 32])
    };
    ($bytes:expr, $mover:ident, $body:expr, [$($whole:literal),*], [$($sizes:pat => $piece:literal),*]) => {
        match $bytes {
            $($whole => {
                let $mover = |from: *const u8, to: *mut u8| to.copy_from_nonoverlapping(from, $whole);
                $body
            })*
            $(bytes @ $sizes => {
                let $mover = |from: *const u8, to: *mut u8| $crate::cpu::simd::both_ends::<$piece>(from, to, bytes);
                $body
            })*
            bytes => {
                let $mover = |from: *const u8, to: *mut u8| to.copy_from_nonoverlapping(from, bytes);
                $body
            }
        }
    };
}

pub(in crate::cpu) use with_mover;

/// Asks for a cache line. It is only a hint, so any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and x86-64 has SSE.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault, and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// As [`prefetch`], for a line that need come no nearer than L2.
#[inline(always)]
pub fn prefetch_far(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and x86-64 has SSE.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}
