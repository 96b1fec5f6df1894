//! Stores that pass the caches by, and so spare memory the read of each line that they overwrite.
//!
//! Only x86-64 has them here. What they write may not be touched again until its thread has called [`fence`].

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;

use super::simd::{Isa, read, vectorize};

/// Whether the chip is AMD's. They have been measured to gain on no other.
pub fn gains() -> bool {
    #[cfg(target_arch = "x86_64")]
    return __cpuid(0).ebx.to_le_bytes() == *b"Auth";
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Writes the first `bytes` of `register`: a power of two, to which `to` is aligned, and no more than a vector of `S`.
#[inline(always)]
pub unsafe fn store<S: Simd, R: Copy>(_: S, to: *mut u8, bytes: usize, register: &R) {
    let from = std::ptr::from_ref(register);
    #[cfg(target_arch = "x86_64")]
    match bytes {
        64 => return _mm512_stream_si512(to.cast(), from.cast::<__m512i>().read_unaligned()),
        32 => return _mm256_stream_si256(to.cast(), from.cast::<__m256i>().read_unaligned()),
        16 => return _mm_stream_si128(to.cast(), from.cast::<__m128i>().read_unaligned()),
        _ => {}
    }
    to.copy_from_nonoverlapping(from.cast(), bytes);
}

/// Copies to the start of a cache line.
pub unsafe fn copy(isa: Isa, from: *const u8, to: *mut u8, bytes: usize) {
    #[inline(always)]
    unsafe fn kernel<S: Simd>(simd: S, from: *const u8, to: *mut u8, bytes: usize) -> usize {
        let size = S::u8s::LEN;
        for start in (0..bytes / size).map(|vector| vector * size) {
            store(simd, to.add(start), size, &read::<S, S::u8s>(simd, from.add(start), size));
        }
        bytes / size * size
    }
    let whole = vectorize!(isa, |simd| kernel(simd, from, to, bytes));
    if whole < bytes {
        to.add(whole).copy_from_nonoverlapping(from.add(whole), bytes - whole);
    }
}

/// Orders this thread's streaming stores before all that it does next.
#[inline(always)]
pub fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 has SSE.
    unsafe {
        _mm_sfence();
    }
}
