//! Vectors of f32 to fp8, for a chain. The steps and the bytes are those of [`Fp8Format`]'s own conversion.

use fearless_simd::prelude::*;

use crate::fp8::{Fp8Format, INFINITY, NAN, SIGN};

/// Writes one register of bytes.
#[inline(always)]
pub unsafe fn store_four<S: Simd>(format: Fp8Format, to: *mut u8, [a, b, c, d]: [S::f32s; 4]) {
    let low = encoded::<S>(format, a).relaxed_narrow(encoded::<S>(format, b));
    let high = encoded::<S>(format, c).relaxed_narrow(encoded::<S>(format, d));
    to.cast::<S::u8s>().write_unaligned(low.relaxed_narrow(high));
}

#[inline(always)]
fn encoded<S: Simd>(format: Fp8Format, x: S::f32s) -> S::u32s {
    let (bits, least_normal) = (x.to_bits(), format.least_normal());
    let size = (bits & !SIGN).min(format.largest());
    let binade = (size & INFINITY).max(least_normal);
    let large = binade + (format.dropped() << 23);
    let steps = (S::f32s::from_bits(size) + S::f32s::from_bits(large)).to_bits() - large;
    let byte = (steps + ((binade - least_normal) >> format.dropped())) | (bits >> 31 << 7);
    x.is_nan().select(S::u32s::splat(x.token(), NAN), byte)
}
