//! From words to uniforms and normals.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::f64::consts::{LN_2, TAU};
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use fearless_simd::prelude::*;

use crate::cpu::simd::math::{self, Reals, power_of_two, rounder};
use crate::cpu::simd::{Format, each_vector, prefetch, read};
use crate::cpu::tuning::PREFETCH_BYTES;

/// Takes the top `digits` bits of each word.
#[inline(always)]
pub fn uniform<S: Simd>(words: S::u32s, digits: u32, open: bool) -> S::f32s {
    let numerators: S::i32s = ((words >> (32 - digits)) | u32::from(open)).bitcast();
    numerators.to_float::<S::f32s>() * power_of_two(-(digits as i32)) as f32
}

#[inline(always)]
pub unsafe fn uniforms<F: Format<Lane = f32>, S: Simd>(
    simd: S,
    words: *const u32,
    count: usize,
    digits: u32,
    open: bool,
    to: *mut u8,
) {
    each_vector(
        count,
        S::f32s::LEN,
        #[inline(always)]
        |start, count| {
            let words: S::u32s = read(simd, words.add(start).cast(), 4 * count);
            let to = to.add(start * F::SIZE);
            prefetch(to.wrapping_add(PREFETCH_BYTES));
            F::store(to, count, uniform::<S>(words, digits, open));
        },
    );
}

#[inline(always)]
pub unsafe fn uniform_f64(words: *const u32, open: bool) -> f64 {
    let bits = u64::from(*words) | u64::from(*words.add(1)) << 32;
    // AVX2 cannot convert 64-bit integers. So 52 bits become the fraction of a float from 1 to 2, and the last is added.
    let last = (bits >> 11 | u64::from(open)) & 1;
    f64::from_bits(bits >> 12 | 1f64.to_bits()) - 1.0
        + f64::from_bits(last.wrapping_neg() & power_of_two(-53).to_bits())
}

/// The same of open uniforms, from lanes that each have the bits of two words.
#[inline(always)]
pub fn open_uniform_f64<S: Simd, V: SimdFloat<S, Element = f64>>(words: V) -> V {
    V::from_bits(words.to_bits() >> 12 | words.all(1.0).to_bits()) - (1.0 - power_of_two(-53))
}

/// A vector of f32, and that of the words which it is made from.
pub trait Singles<S: Simd>: SimdFloat<S, Element = f32> + SimdCvtFloat<WordsOf<S, Self>> {}
pub type WordsOf<S, V> = <<V as SimdBase<S>>::Mask as SimdMask<S>>::Ints;

impl<S: Simd, V: SimdFloat<S, Element = f32> + SimdCvtFloat<WordsOf<S, V>>> Singles<S> for V {}

/// The square of Box-Muller's radius, and its angle in turns.
#[inline(always)]
pub fn polar<S: Simd, V: Singles<S>>([radii, angles]: [WordsOf<S, V>; 2]) -> [V; 2] {
    /// `(word + 1/2) / 2^32`, less 1 if that is over a half, and so precise near 1.
    #[inline(always)]
    fn signed_fraction<S: Simd, V: Singles<S>>(words: WordsOf<S, V>) -> V {
        V::float_from(words).mul_add(power_of_two(-32) as f32, power_of_two(-33) as f32)
    }
    let signed: V = signed_fraction(radii);
    let (exponent, fraction) = math::log_parts(signed.simd_lt(0.0).select(signed + 1.0, signed));
    let fraction = exponent.simd_eq(0.0).select(signed, fraction);
    // The usual series needs a division, which would queue for the same unit as the root.
    let series = fraction.scaled_polynomial(&math::LOG1P_SINGLE, -2.0);
    [exponent.mul_add(exponent.all(-2.0 * LN_2), series * fraction), signed_fraction(angles)]
}

/// It has a loop of its own, since one with [`polar`] would be too long for the processor to overlap its iterations.
#[inline(always)]
pub fn cartesian<S: Simd, V: Singles<S>>([square, turns]: [V; 2]) -> [V; 2] {
    let radius = square.sqrt();
    let sine = math::acute_sin(math::acute_radians(turns));
    let cosine = math::acute_sin((turns.all(0.25) - turns.abs()) * turns.all(TAU));
    [radius * sine, radius * cosine]
}

/// From pairs of words to pairs of f32 normals, which may replace them. Both fill whole pairs of vectors, past `count`.
#[inline(always)]
pub unsafe fn normals<S: Simd, V: Singles<S>>(_: V, words: *mut u32, count: usize, to: *mut f32) {
    let starts = (0..count).step_by(2 * V::LEN);
    for pairs in starts.clone().map(|start| words.add(start)) {
        let [low, high] = pairs.cast::<[WordsOf<S, V>; 2]>().read_unaligned();
        pairs.cast::<[V; 2]>().write_unaligned(polar(deinterleave_loosely(low, high)));
    }
    for start in starts {
        let [sine, cosine] = cartesian(words.add(start).cast::<[V; 2]>().read_unaligned());
        to.add(start).cast::<[V; 2]>().write_unaligned(interleave_loosely(sine, cosine));
    }
}

/// The even and the odd lanes of vectors of words, in an order that only [`interleave_loosely`] undoes. A pair of AVX2's
/// registers would need as many shuffles again to put them in order.
#[inline(always)]
unsafe fn deinterleave_loosely<S: Simd, V: SimdBase<S>>(low: V, high: V) -> [V; 2] {
    #[cfg(target_arch = "x86_64")]
    if const { size_of::<V>() > S::u8s::LEN } {
        let [a, b, c, d] = transmute_copy(&[low, high]);
        let (even, odd) = (_mm256_shuffle_ps::<0b10_00_10_00>, _mm256_shuffle_ps::<0b11_01_11_01>);
        return transmute_copy(&[even(a, b), even(c, d), odd(a, b), odd(c, d)]);
    }
    low.deinterleave(high).into()
}

#[inline(always)]
unsafe fn interleave_loosely<S: Simd, V: SimdBase<S>>(even: V, odd: V) -> [V; 2] {
    #[cfg(target_arch = "x86_64")]
    if const { size_of::<V>() > S::u8s::LEN } {
        let [a, b, c, d] = transmute_copy(&[even, odd]);
        let (low, high) = (_mm256_unpacklo_ps, _mm256_unpackhi_ps);
        return transmute_copy(&[low(a, c), high(a, c), low(b, d), high(b, d)]);
    }
    even.interleave(odd).into()
}

/// As [`polar`], from lanes that each have the bits of two words.
#[inline(always)]
pub fn polar_f64<S: Simd, V: SimdFloat<S, Element = f64>>([radii, angles]: [V; 2]) -> [V; 2] {
    let (exponent, fraction) = math::log_parts(open_uniform_f64(radii));
    [exponent.mul_add(LN_2, math::short_log1p(fraction)) * -2.0, open_uniform_f64(angles)]
}

#[inline(always)]
pub fn cartesian_f64<S: Simd, V: SimdFloat<S, Element = f64>>([square, turns]: [V; 2]) -> [V; 2] {
    let (radius, rounded) = (square.sqrt(), turns.mul_add(4.0, rounder::<f64>()));
    let angle = (rounded - rounder::<f64>()).mul_add(-0.25, turns) * TAU;
    let [sine, cosine] = math::sin_cos(rounded, angle, turns.all(0.0));
    [radius * sine, radius * cosine]
}

/// Replaces each block with a pair of f64 normals. It fills whole pairs of vectors, past `blocks`.
#[inline(always)]
pub unsafe fn normals_f64<S: Simd, V: SimdFloat<S, Element = f64>>(_: V, words: *mut u32, blocks: usize) {
    let all = (0..blocks).step_by(V::LEN).map(|block| words.add(4 * block).cast::<[V; 2]>());
    for pair in all.clone() {
        let [low, high] = pair.read_unaligned();
        pair.write_unaligned(polar_f64(low.deinterleave(high).into()));
    }
    for pair in all {
        let [sine, cosine] = cartesian_f64(pair.read_unaligned());
        pair.write_unaligned(sine.interleave(cosine).into());
    }
}
