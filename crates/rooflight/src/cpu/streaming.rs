//! Stores that pass the caches by, and so spare memory the read of each line that they overwrite.
//!
//! Only x86-64 has them here. What they write may not be touched again until its thread has called [`fence`].

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::simd::{Isa, read, vectorize};
use super::tuning::CACHE_LINE;

/// How a kernel issues them. A chip that gains by the later kind gains by the earlier too.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stores {
    /// Whole lines in a row, with no loads from memory among them.
    InBursts,
    AmidLoads,
}

/// What has been measured to gain on chips like this one. It changes no result.
///
/// Only this goes by the maker, since no property that a chip reports tells the two apart. Amid loads, streaming spares
/// AMD's a fifth to a third of a large norm's or scan's time, and can make Intel's five times slower.
pub fn gains() -> Option<Stores> {
    #[cfg(target_arch = "x86_64")]
    if __cpuid(0).ebx.to_le_bytes() == *b"Auth" {
        return Some(Stores::AmidLoads);
    } else if let Some(Isa::Avx512(_)) = Isa::available().next() {
        return Some(Stores::InBursts);
    }
    None
}

/// Writes the first `bytes` of `register`: a power of two, to which `to` is aligned, and no more than two registers of `S`.
#[inline(always)]
pub unsafe fn store<S: Simd, R: Copy>(_: S, to: *mut u8, bytes: usize, register: &R) {
    let from = std::ptr::from_ref(register);
    #[cfg(target_arch = "x86_64")]
    match bytes {
        64 if const { S::u8s::LEN == 32 } => {
            let [low, high] = from.cast::<[__m256i; 2]>().read_unaligned();
            _mm256_stream_si256(to.cast(), low);
            return _mm256_stream_si256(to.add(32).cast(), high);
        }
        64 => return _mm512_stream_si512(to.cast(), from.cast::<__m512i>().read_unaligned()),
        32 => return _mm256_stream_si256(to.cast(), from.cast::<__m256i>().read_unaligned()),
        16 => return _mm_stream_si128(to.cast(), from.cast::<__m128i>().read_unaligned()),
        _ => {}
    }
    to.copy_from_nonoverlapping(from.cast(), bytes);
}

/// Streams the cache lines that it fills, and stores the ends as usual.
pub unsafe fn copy(isa: Isa, from: *const u8, to: *mut u8, bytes: usize) {
    #[inline(always)]
    unsafe fn kernel<S: Simd>(simd: S, from: *const u8, to: *mut u8, lines: Range<usize>) {
        let size = S::u8s::LEN;
        for start in (0..lines.len() / size).map(|vector| lines.start + vector * size) {
            store(simd, to.add(start), size, &read::<S, S::u8s>(simd, from.add(start), size));
        }
    }
    let start = (to.addr().wrapping_neg() % CACHE_LINE).min(bytes);
    let end = bytes - (bytes - start) % CACHE_LINE;
    vectorize!(isa, |simd| kernel(simd, from, to, start..end));
    for part in [0..start, end..bytes].into_iter().filter(|part| !part.is_empty()) {
        to.add(part.start).copy_from_nonoverlapping(from.add(part.start), part.len());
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
