//! The types that vectors compute in, and what a type in memory needs to become one.

use std::mem::transmute_copy;

use fearless_simd::prelude::*;

use crate::Element;

/// A type that reductions and scans compute in. Narrower ones are widened to these.
pub trait Lane: SimdElement + Element + Format<Lane = Self> {
    /// As many as a register holds, which is from 2 to 16.
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    const LOWEST: Self;
    const HIGHEST: Self;

    /// For a position within a tile, which every lane type holds exactly.
    fn from_position(position: usize) -> Self;
    fn to_position(self) -> usize;
}

macro_rules! lanes {
    ($($type:ident in $vector:ident from $lowest:ident to $highest:ident),*) => {$(
        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;

            const LOWEST: Self = $type::$lowest;
            const HIGHEST: Self = $type::$highest;

            #[inline(always)]
            fn from_position(position: usize) -> Self {
                position as i32 as Self
            }

            #[inline(always)]
            fn to_position(self) -> usize {
                self as i32 as usize
            }
        }
    )*};
}

lanes!(f32 in f32s from NEG_INFINITY to INFINITY, f64 in f64s from NEG_INFINITY to INFINITY,
    i32 in i32s from MIN to MAX, u32 in u32s from MIN to MAX, i64 in i64s from MIN to MAX, u64 in u64s from MIN to MAX);

/// A type in memory. Loads and stores take from 1 to `V::LEN` elements, and a load leaves the other lanes zero.
pub trait Format: Sized + 'static {
    type Lane: Lane;
    const SIZE: usize;

    /// `V` is no wider than a register of `S`.
    unsafe fn load_register<S: Simd, V: SimdBase<S, Element = Self::Lane>>(
        simd: S,
        from: *const u8,
        count: usize,
    ) -> V;
    unsafe fn store_register<S: Simd, V: SimdBase<S, Element = Self::Lane>>(
        to: *mut u8,
        count: usize,
        lanes: V,
    );

    /// Two whole registers.
    #[inline(always)]
    unsafe fn store_pair<S: Simd>(to: *mut u8, pair: [VectorOf<Self, S>; 2]) {
        store_in_turn::<Self, S>(to, pair, VectorOf::<Self, S>::LEN)
    }

    /// `V` may be a pair of registers too.
    #[inline(always)]
    unsafe fn load<S: Simd, V: SimdBase<S, Element = Self::Lane>>(
        simd: S,
        from: *const u8,
        count: usize,
    ) -> V {
        if const { size_of::<V>() <= S::u8s::LEN } {
            return Self::load_register(simd, from, count);
        }
        let half = V::LEN / 2;
        let pair: [VectorOf<Self, S>; 2] = if count > half {
            [
                Self::load_register(simd, from, half),
                Self::load_register(simd, from.add(half * Self::SIZE), count - half),
            ]
        } else {
            [Self::load_register(simd, from, count), VectorOf::<Self, S>::splat(simd, Default::default())]
        };
        transmute_copy(&pair)
    }

    #[inline(always)]
    unsafe fn store<S: Simd, V: SimdBase<S, Element = Self::Lane>>(to: *mut u8, count: usize, lanes: V) {
        if const { size_of::<V>() <= S::u8s::LEN } {
            return Self::store_register(to, count, lanes);
        }
        let (half, [low, high]): (_, [VectorOf<Self, S>; 2]) = (V::LEN / 2, transmute_copy(&lanes));
        if count == V::LEN {
            Self::store_pair(to, [low, high]);
        } else if count > half {
            store_in_turn::<Self, S>(to, [low, high], count - half);
        } else {
            Self::store_register(to, count, low);
        }
    }
}

/// A whole register, and then `count` elements of another.
#[inline(always)]
pub(super) unsafe fn store_in_turn<F: Format, S: Simd>(
    to: *mut u8,
    [low, high]: [VectorOf<F, S>; 2],
    count: usize,
) {
    F::store_register(to, VectorOf::<F, S>::LEN, low);
    F::store_register(to.add(VectorOf::<F, S>::LEN * F::SIZE), count, high);
}

/// The vector that a format loads into.
pub type VectorOf<F, S> = <<F as Format>::Lane as Lane>::Vector<S>;
/// The same for a float format, with the methods of floats.
pub type Floats<F, S> = <<F as Format>::Lane as SimdFloatElement>::Native<S>;

/// f32 or f64.
pub trait Real: Lane + SimdFloatElement {
    /// Two registers of AVX2.
    #[cfg(target_arch = "x86_64")]
    type Pair<S: Simd>: SimdFloat<S, Element = Self>;

    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: u32;

    /// Rounds to this type.
    fn of(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! reals {
    ($($type:ident in $pair:ident),*) => {$(
        impl Real for $type {
            #[cfg(target_arch = "x86_64")]
            type Pair<S: Simd> = fearless_simd::$pair<S>;

            const FRACTION_BITS: u32 = $type::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = $type::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

reals!(f32 in f32x16, f64 in f64x8);

/// Evaluates `$body` with `$lane` as the type of `$dtype`, which is a [`Lane`].
macro_rules! with_lane {
    ($dtype:expr, |$lane:ident| $body:expr) => {
        with_format!($dtype, [F32: f32, F64: f64, I32: i32, U32: u32, I64: i64, U64: u64], |$lane| $body)
    };
}

pub(in crate::cpu) use with_lane;
