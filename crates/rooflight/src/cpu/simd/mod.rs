//! Instruction sets, and what every vector kernel is built from.
//!
//! A kernel is one body, generic over a vector type, that [`vectorize!`] compiles for each instruction set. All that
//! it calls must be `#[inline(always)]`, closures too: a function that is left out of line loses the instruction set.

mod format;
mod lane;
pub mod math;
mod memory;
mod sweep;

pub use format::Wide;
pub use lane::{Floats, Format, Lane, Real, VectorOf};
pub use memory::{both_ends, prefetch, prefetch_far, read, write};
pub use sweep::{At, TileShape, down_columns, each_vector, inside, merge_lanes, sweep};

pub(super) use format::with_format;
pub(super) use lane::with_lane;
pub(super) use memory::with_mover;
pub(super) use sweep::unrolled;

use fearless_simd::Level;
use fearless_simd::prelude::*;
#[cfg(target_arch = "x86_64")]
use fearless_simd::{Avx2, Avx512};

/// An instruction set that this machine has.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    /// What every chip of the architecture has.
    Baseline,
}

impl Isa {
    /// From the best to the baseline.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let extended = [Level::new().as_avx512().map(Self::Avx512), Level::new().as_avx2().map(Self::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let extended: [Option<Self>; 0] = [];
        extended.into_iter().flatten().chain([Self::Baseline])
    }

    pub fn vector_bytes(self) -> usize {
        #[inline(always)]
        fn of<S: Simd>(_: S) -> usize {
            S::u8s::LEN
        }
        vectorize!(self, |simd| of(simd))
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            Self::Baseline if cfg!(target_arch = "aarch64") => "NEON",
            Self::Baseline if cfg!(target_arch = "x86_64") => "SSE2",
            Self::Baseline if Level::baseline().is_fallback() => "scalar",
            Self::Baseline => "SIMD",
        }
    }
}

/// Runs `$body` with `$simd` as the token of `$isa`, compiled for that instruction set.
macro_rules! vectorize {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Isa::Avx512($simd) => vectorize!(@with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Isa::Avx2($simd) => vectorize!(@with $simd, $body),
            $crate::cpu::simd::Isa::Baseline => vectorize!(@baseline $simd, $body),
        }
    };
    (@with $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] move || $body)
    };
    (@baseline $simd:ident, $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        {
            let $simd = fearless_simd::Level::baseline().as_sse2().expect("x86-64 has SSE2");
            vectorize!(@with $simd, $body)
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            fearless_simd::dispatch!(fearless_simd::Level::baseline(), $simd => {
                let _ = $simd;
                $body
            })
        }
    }};
}

/// As [`vectorize!`], for a kernel that takes the type of its vectors from `$zeros`, whose lanes are of this [`Real`].
///
/// With AVX2 that is a pair of registers. Their instructions alternate, which hides the latency of a long formula,
/// and a pair of halves is stored at once.
macro_rules! vectorize_widely {
    ($isa:expr, $real:ty, |$zeros:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Isa::Avx512(simd) => {
                vectorize!(@with simd, vectorize_widely!(@with simd, $real, native_zeros, $zeros, $body))
            }
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Isa::Avx2(simd) => {
                vectorize!(@with simd, vectorize_widely!(@with simd, $real, paired_zeros, $zeros, $body))
            }
            $crate::cpu::simd::Isa::Baseline => {
                vectorize!(@baseline simd, vectorize_widely!(@with simd, $real, native_zeros, $zeros, $body))
            }
        }
    };
    (@with $simd:ident, $real:ty, $make:ident, $zeros:ident, $body:expr) => {{
        let $zeros = $crate::cpu::simd::$make::<$real, _>($simd);
        $body
    }};
}

#[inline(always)]
pub fn native_zeros<T: Real, S: Simd>(simd: S) -> T::Native<S> {
    SimdBase::splat(simd, T::default())
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn paired_zeros<T: Real, S: Simd>(simd: S) -> T::Pair<S> {
    SimdBase::splat(simd, T::default())
}

pub(super) use {vectorize, vectorize_widely};
