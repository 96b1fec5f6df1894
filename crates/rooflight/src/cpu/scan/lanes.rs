//! Moves among the lanes of vectors.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use fearless_simd::prelude::*;

/// The words of each 16 bytes in this order, for a wider vector. That takes less time than a move across all of it.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn shuffled<const ORDER: i32, S: Simd, V: SimdBase<S>>(x: V) -> V {
    // SAFETY: as in `permuted`.
    unsafe {
        match size_of::<V>() {
            64 => transmute_copy(&_mm512_permute_ps::<ORDER>(transmute_copy(&x))),
            _ => transmute_copy(&_mm256_permute_ps::<ORDER>(transmute_copy(&x))),
        }
    }
}

/// Its words in this order, if it is wider than 16 bytes.
#[inline(always)]
pub fn permuted<S: Simd, V: SimdBase<S>>(x: V, words: S::u32s) -> Option<V> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: only AVX-512 and AVX2 have registers of these sizes, and both vectors are laid out as one.
    unsafe {
        if const { size_of::<V>() == 64 } {
            return Some(transmute_copy(&_mm512_permutexvar_ps(transmute_copy(&words), transmute_copy(&x))));
        } else if const { size_of::<V>() == 32 } {
            return Some(transmute_copy(&_mm256_permutevar8x32_ps(
                transmute_copy(&x),
                transmute_copy(&words),
            )));
        }
    }
    let _ = (x, words);
    None
}

/// Moves the lanes up by one, and the last to the front.
#[inline(always)]
pub fn rotated<S: Simd, V: SimdBase<S>>(x: V) -> V {
    // `rotate_elements_right` does this too, but has the compiler build all 65 slides for each use.
    macro_rules! slide_keeping {
        ($($kept:literal)*) => {$(
            if const { V::LEN == 1 + $kept } {
                return x.slide::<$kept>(x);
            }
        )*};
    }
    slide_keeping!(1 3 7 15);
    unreachable!("no vector has {} lanes", V::LEN)
}

/// Deals the elements of four vectors to four others in turn, so that a lane holds four neighbours.
#[inline(always)]
pub fn deal<S: Simd, V: SimdBase<S>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    let (low, high) = (a.deinterleave(b), c.deinterleave(d));
    let (even, odd) = (low.0.deinterleave(high.0), low.1.deinterleave(high.1));
    [even.0, odd.0, even.1, odd.1]
}

/// Undoes [`deal`].
#[inline(always)]
pub fn collect<S: Simd, V: SimdBase<S>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    let (even, odd) = (a.interleave(c), b.interleave(d));
    let (low, high) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
    [low.0, low.1, high.0, high.1]
}
