//! How elements in memory become lanes, and back.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::mem::transmute_copy;

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f64x2, u16x8, u32x4};
use half::{bf16, f16};

#[cfg(target_arch = "x86_64")]
use super::lane::store_in_turn;
use super::{Format, read, write};

/// Evaluates `$body` with `$format` as the type of `$dtype`, which is among those listed, or else is a float.
macro_rules! with_format {
    ($dtype:expr, |$format:ident| $body:expr) => {
        with_format!($dtype, [F16: half::f16, BF16: half::bf16, F32: f32, F64: f64], |$format| $body)
    };
    ($dtype:expr, [$($name:ident: $type:ty),*], |$format:ident| $body:expr) => {
        match $dtype {
            $($crate::DType::$name => {
                type $format = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            dtype => unreachable!("no such kernel takes {dtype}"),
        }
    };
}

pub(in crate::cpu) use with_format;

macro_rules! plain_formats {
    ($($type:ty),*) => {$(
        impl Format for $type {
            type Lane = Self;
            const SIZE: usize = size_of::<Self>();

            #[inline(always)]
            unsafe fn load_register<S: Simd, V: SimdBase<S, Element = Self>>(simd: S, from: *const u8, count: usize) -> V {
                read(simd, from, count * Self::SIZE)
            }

            #[inline(always)]
            unsafe fn store_register<S: Simd, V: SimdBase<S, Element = Self>>(to: *mut u8, count: usize, lanes: V) {
                write(lanes.token(), to, count * Self::SIZE, lanes)
            }
        }
    )*};
}

plain_formats!(f32, f64, i32, u32, i64, u64);

/// Up to four 16-bit values, each in the high half of its lane.
#[inline(always)]
unsafe fn load_four_halves<S: Simd>(simd: S, from: *const u8, count: usize) -> u32x4<S> {
    let halves: u16x8<S> = transmute_copy(&[read::<S, u64>(simd, from, 2 * count), 0]);
    halves.widen().0 << 16
}

/// Stores the low halves of up to four lanes.
#[inline(always)]
unsafe fn store_four_halves<S: Simd>(to: *mut u8, count: usize, lanes: u32x4<S>) {
    write::<S, u64>(lanes.token(), to, 2 * count, transmute_copy(&lanes.narrow(lanes)));
}

/// For a permutation of bytes: where each one of a vector of f32 lies among bf16, and each one of bf16 among f32.
#[cfg(target_arch = "x86_64")]
const BF16_BYTES: [[u8; 64]; 2] = {
    let (mut places, mut byte) = ([[0; 64]; 2], 0);
    while byte < 64 {
        (places[0][byte], places[1][byte]) =
            ((byte / 4 * 2 + byte % 2) as u8, (byte / 2 * 4 + 2 + byte % 2) as u8);
        byte += 1;
    }
    places
};
#[cfg(target_arch = "x86_64")]
const HIGH_HALVES: u64 = 0xcccc_cccc_cccc_cccc;

impl Format for bf16 {
    type Lane = f32;
    const SIZE: usize = 2;

    #[inline(always)]
    unsafe fn load_register<S: Simd, V: SimdBase<S, Element = f32>>(
        simd: S,
        from: *const u8,
        count: usize,
    ) -> V {
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 16 } {
            let halves = _mm512_castsi256_si512(read(simd, from, 2 * count));
            return transmute_copy(&_mm512_maskz_permutexvar_epi8(
                HIGH_HALVES,
                transmute_copy(&BF16_BYTES[0]),
                halves,
            ));
        } else if const { V::LEN == 8 } {
            // A load into both halves of a register is free, and the shuffle then crosses no lanes.
            let halves = _mm256_broadcastsi128_si256(read(simd, from, 2 * count));
            let places = _mm256_or_si256(transmute_copy(&BF16_BYTES[0]), _mm256_set1_epi32(0x8080));
            return transmute_copy(&_mm256_shuffle_epi8(halves, places));
        }
        transmute_copy(&load_four_halves(simd, from, count))
    }

    #[inline(always)]
    unsafe fn store_register<S: Simd, V: SimdBase<S, Element = f32>>(to: *mut u8, count: usize, lanes: V) {
        let lanes: S::f32s = transmute_copy(&lanes);
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 16 } {
            /// Has `vfixupimmps` give a NaN back quiet, and leave all else.
            const KEEP_NAN: i32 = 0x22;
            let bits = lanes.to_bits();
            let rounded = (bits & 0x1_0000).simd_eq(0).select(bits + 0x7fff, bits + 0x8000);
            let rounded = _mm512_fixupimm_ps::<0>(
                transmute_copy(&rounded),
                transmute_copy(&lanes),
                _mm512_set1_epi32(KEEP_NAN),
            );
            let halves =
                _mm512_permutexvar_epi8(transmute_copy(&BF16_BYTES[1]), _mm512_castps_si512(rounded));
            return write(lanes.token(), to, 2 * count, _mm512_castsi512_si256(halves));
        }
        let rounded = rounded_to_bf16::<S>(lanes);
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 8 } {
            let [low, high] = transmute_copy(&rounded);
            return write(lanes.token(), to, 2 * count, _mm_packus_epi32(low, high));
        }
        store_four_halves::<S>(to, count, transmute_copy(&rounded))
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn store_pair<S: Simd>(to: *mut u8, [low, high]: [S::f32s; 2]) {
        if const { S::f32s::LEN != 8 } {
            return store_in_turn::<Self, S>(to, [low, high], S::f32s::LEN);
        }
        let [low, high] = transmute_copy(&[rounded_to_bf16::<S>(low), rounded_to_bf16::<S>(high)]);
        to.cast::<__m256i>()
            .write_unaligned(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(low, high)));
    }
}

/// Into the low half of each lane. Rounding could carry out of a NaN, so that becomes the one whose bits are all set.
#[inline(always)]
fn rounded_to_bf16<S: Simd>(lanes: S::f32s) -> S::u32s {
    let (bits, nan): (_, S::u32s) = (lanes.to_bits(), lanes.is_nan().to_vector().bitcast());
    ((bits + 0x7fff + ((bits >> 16) & 1)) | nan) >> 16
}

/// What the exponent biases of f32 and f16 differ by.
const REBIAS: u32 = 127 - 15;
/// The fraction bits that f32 has and f16 lacks.
const DROPPED_BITS: u32 = 13;

impl Format for f16 {
    type Lane = f32;
    const SIZE: usize = 2;

    #[inline(always)]
    unsafe fn load_register<S: Simd, V: SimdBase<S, Element = f32>>(
        simd: S,
        from: *const u8,
        count: usize,
    ) -> V {
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 16 } {
            return transmute_copy(&_mm512_cvtph_ps(read(simd, from, 2 * count)));
        } else if const { V::LEN == 8 } {
            return transmute_copy(&_mm256_cvtph_ps(read(simd, from, 2 * count)));
        } else if const { S::u8s::LEN >= 32 } {
            return transmute_copy(&_mm_cvtph_ps(_mm_cvtsi64_si128(read(simd, from, 2 * count))));
        }
        let bits = load_four_halves(simd, from, count);
        // Multiplying, rather than adding to the exponent, normalises subnormals as well.
        let magnitude = f32x4::from_bits((bits & 0x7fff_0000) >> 3) * f32::from_bits((127 + REBIAS) << 23);
        let magnitude =
            magnitude.simd_ge(65536.0).select(magnitude.to_bits() | 0x7f80_0000, magnitude.to_bits());
        transmute_copy(&(magnitude | (bits & 0x8000_0000)))
    }

    #[inline(always)]
    unsafe fn store_register<S: Simd, V: SimdBase<S, Element = f32>>(to: *mut u8, count: usize, lanes: V) {
        let simd = lanes.token();
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 16 } {
            return write(
                simd,
                to,
                2 * count,
                _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(transmute_copy(&lanes)),
            );
        } else if const { V::LEN == 8 } {
            return write(
                simd,
                to,
                2 * count,
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(transmute_copy(&lanes)),
            );
        }
        let lanes: f32x4<S> = transmute_copy(&lanes);
        let magnitude = lanes.abs().min(65536.0);
        let bits = magnitude.to_bits();
        let normal = (bits - (REBIAS << 23) + 0xfff + ((bits >> DROPPED_BITS) & 1)) >> DROPPED_BITS;
        // The last place of a half is that of an f16 subnormal, so this addition rounds to one.
        let subnormal = (magnitude + 0.5).to_bits() - 0.5f32.to_bits();
        let rounded = magnitude.simd_lt(f16::MIN_POSITIVE.to_f32_const()).select(subnormal, normal);
        let rounded = lanes.is_nan().select(u32x4::splat(simd, 0x7e00), rounded);
        store_four_halves(to, count, rounded | ((lanes.to_bits() >> 16) & 0x8000))
    }
}

/// A format of f32 lanes, read into f64 lanes, in which no sum or square of its values can overflow.
pub struct Wide<F>(PhantomData<F>);

impl<F: Format<Lane = f32>> Format for Wide<F> {
    type Lane = f64;
    const SIZE: usize = F::SIZE;

    #[inline(always)]
    unsafe fn load_register<S: Simd, V: SimdBase<S, Element = f64>>(
        simd: S,
        from: *const u8,
        count: usize,
    ) -> V {
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 8 } {
            let narrow: fearless_simd::f32x8<S> = F::load(simd, from, count);
            return transmute_copy(&_mm512_cvtps_pd(transmute_copy(&narrow)));
        }
        let narrow: f32x4<S> = F::load(simd, from, count);
        #[cfg(target_arch = "x86_64")]
        if const { V::LEN == 4 } {
            return transmute_copy(&_mm256_cvtps_pd(transmute_copy(&narrow)));
        }
        transmute_copy::<f64x2<S>, V>(&narrow.widen().0)
    }

    #[inline(always)]
    unsafe fn store_register<S: Simd, V: SimdBase<S, Element = f64>>(to: *mut u8, count: usize, lanes: V) {
        let lanes: S::f64s = transmute_copy(&lanes);
        F::store(to, count, lanes.narrow(lanes))
    }
}
