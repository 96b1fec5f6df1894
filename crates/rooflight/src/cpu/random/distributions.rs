//! From words to uniforms and normals.

use std::f64::consts::{LN_2, TAU};

use fearless_simd::prelude::*;

use crate::cpu::simd::math::{self, Reals, power_of_two};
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
    ((bits >> 11) | u64::from(open)) as i64 as f64 * power_of_two(-53)
}

/// The radius of Box-Muller, and its angle in turns.
#[inline(always)]
pub fn polar<S: Simd>(radii: S::u32s, angles: S::u32s) -> [S::f32s; 2] {
    /// `(word + 1/2) / 2^32`, less 1 if that is over a half, and so precise near 1.
    #[inline(always)]
    fn signed_fraction<S: Simd>(words: S::u32s) -> S::f32s {
        words
            .bitcast::<S::i32s>()
            .to_float::<S::f32s>()
            .mul_add(power_of_two(-32) as f32, power_of_two(-33) as f32)
    }
    let signed = signed_fraction::<S>(radii);
    let (exponent, fraction) = math::log_parts(signed.simd_lt(0.0).select(signed + 1.0, signed));
    let fraction = exponent.simd_eq(0.0).select(signed, fraction);
    // The usual series needs a division, which would queue for the same unit as the root.
    let series = fraction.scaled_polynomial(&math::LOG1P_SINGLE, -2.0);
    let radius = exponent.mul_add(exponent.all(-2.0 * LN_2), series * fraction).sqrt();
    [radius, signed_fraction::<S>(angles)]
}

/// It has a loop of its own, since one with [`polar`] would be too long for the processor to overlap its iterations.
#[inline(always)]
pub fn cartesian<S: Simd>([radius, turns]: [S::f32s; 2]) -> [S::f32s; 2] {
    let sine = math::acute_sin::<S>(math::acute_radians(turns));
    let cosine = math::acute_sin::<S>((turns.all(0.25) - turns.abs()) * turns.all(TAU));
    [radius * sine, radius * cosine]
}

/// Replaces pairs of words with pairs of f32 normals. The words must fill whole pairs of vectors, past `count`.
#[inline(always)]
pub unsafe fn normals<S: Simd>(_: S, words: *mut u32, count: usize) {
    let pairs = (0..count).step_by(2 * S::u32s::LEN).map(|start| words.add(start).cast::<[S::f32s; 2]>());
    for pairs in pairs.clone() {
        let [low, high] = pairs.cast::<[S::u32s; 2]>().read_unaligned();
        let (radii, angles) = low.deinterleave(high);
        pairs.write_unaligned(polar::<S>(radii, angles));
    }
    for pairs in pairs {
        let [sine, cosine] = cartesian::<S>(pairs.read_unaligned());
        pairs.write_unaligned(sine.interleave(cosine).into());
    }
}

pub fn normal_pair_f64([first, second]: [f64; 2]) -> [f64; 2] {
    let (radius, (sine, cosine)) = ((-2.0 * first.ln()).sqrt(), (TAU * second).sin_cos());
    [radius * sine, radius * cosine]
}

/// Replaces each block with a pair of f64 normals.
pub unsafe fn normals_f64(words: *mut u32, blocks: usize) {
    for words in (0..blocks).map(|block| words.add(4 * block)) {
        *words.cast() = normal_pair_f64([uniform_f64(words, true), uniform_f64(words.add(2), true)]);
    }
}
