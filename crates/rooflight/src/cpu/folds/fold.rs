//! Sums, products, minima and maxima of tiles.

use fearless_simd::prelude::*;
use half::{bf16, f16};

use super::{narrow, product};
use crate::DType::{self, *};
use crate::cpu::simd::math::{KEEPS_SECOND, zero_where};
use crate::cpu::simd::{
    Format, Isa, Lane, TileShape, VectorOf, Wide, sweep, vectorize, with_format, with_lane,
};
use crate::cpu::summarize::{Summarize, Tiles};
use crate::cpu::summary::Summary;
use crate::cpu::tile::Tile;
use crate::cpu::workspace::Scratch;
use crate::plan::Fold;

/// A [`Fold`] as a type.
pub trait Combine {
    fn identity<T: Lane>() -> T;
    fn combine<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V;
}

macro_rules! folds {
    ($($name:ident: $identity:expr, |$a:ident, $b:ident| $combine:expr;)*) => {$(
        pub struct $name;

        impl Combine for $name {
            #[inline(always)]
            fn identity<T: Lane>() -> T {
                $identity
            }

            #[inline(always)]
            fn combine<S: Simd, V: SimdBase<S>>($a: V, $b: V) -> V {
                $combine
            }
        }
    )*};
}

folds! {
    Sum: false.into(), |a, b| a + b;
    Prod: true.into(), |a, b| a * b;
    Min: T::HIGHEST, |a, b| b.simd_eq(b).select(if KEEPS_SECOND { b.min(a) } else { b.simd_lt(a).select(b, a) }, b);
    Max: T::LOWEST, |a, b| b.simd_eq(b).select(if KEEPS_SECOND { b.max(a) } else { b.simd_gt(a).select(b, a) }, b);
}

/// The rounded sum, and what the rounding lost. That is zero where the sum is not finite.
#[inline(always)]
pub fn two_sum<S: Simd, V: SimdBase<S>>(a: V, b: V) -> [V; 2] {
    let sum = a + b;
    let share = sum - a;
    let lost = (a - (sum - share)) + (b - share);
    [sum, zero_where(lost, lost.simd_ne(lost))]
}

/// Adds two numbers that are each a rounded value and a remainder.
#[inline(always)]
fn add_compensated<S: Simd, V: SimdBase<S>>(a: [V; 2], b: [V; 2]) -> [V; 2] {
    let [sum, lost] = two_sum(a[0], b[0]);
    two_sum(sum, lost + (a[1] + b[1]))
}

/// How to fold one dtype. The result is a summary's first field.
///
/// Sums and products of floats are kept in f64. The second field holds a product's exponent, or the compensation of a
/// sum of f64.
#[derive(Clone, Copy)]
pub struct Folder {
    fold: Fold,
    /// What the kernel reads.
    pub input: DType,
    /// What it computes in.
    pub lane: DType,
}

/// Evaluates `$body` with the types of a folder's input and of its fold. An f64 sum and a float product are
/// not among them.
macro_rules! with_fold {
    ($folder:expr, |$format:ident, $combine:ident| $body:expr) => {
        match $folder.fold {
            Fold::Sum => {
                type $combine = Sum;
                with_format!($folder.input, [F16: Wide<f16>, BF16: Wide<bf16>, F32: Wide<f32>, I32: i32, I64: i64], |$format| $body)
            }
            Fold::Prod => {
                type $combine = Prod;
                with_format!($folder.input, [I32: i32, I64: i64], |$format| $body)
            }
            Fold::Min => {
                type $combine = Min;
                with_ordered!($folder.input, |$format| $body)
            }
            Fold::Max => {
                type $combine = Max;
                with_ordered!($folder.input, |$format| $body)
            }
        }
    };
}

/// As `with_format`, for the inputs of a minimum or a maximum.
macro_rules! with_ordered {
    ($dtype:expr, |$format:ident| $body:expr) => {
        with_format!($dtype, [F16: half::f16, BF16: half::bf16, F32: f32, F64: f64, I32: i32, U32: u32, I64: i64, U64: u64], |$format| $body)
    };
}

pub(in crate::cpu) use with_ordered;

impl Folder {
    pub fn new(fold: Fold, x: DType, out: DType) -> Self {
        let (input, lane) = match fold {
            Fold::Sum if x.is_float() => (x, F64),
            Fold::Prod if x.is_float() => (F64, F64),
            Fold::Sum | Fold::Prod if out.size() == 8 => (I64, I64),
            Fold::Min | Fold::Max if x.is_float() || x.size() >= 4 => (x, x.compute()),
            _ => (I32, I32),
        };
        Self { fold, input, lane }
    }

    /// The fold of no elements, as a lane at the start of a word. That of a narrow integer is its own, not its lane's.
    pub fn identity(self, out: DType) -> u64 {
        fn word<T: Lane>(lane: T) -> u64 {
            let mut word = 0u64;
            // SAFETY: no lane is larger than a word.
            unsafe { (&raw mut word).cast::<T>().write(lane) };
            word
        }
        let (lowest, highest) = match out {
            Bool => (0, 1),
            U8 => (0, u8::MAX.into()),
            I8 => (i8::MIN.into(), i8::MAX.into()),
            U16 => (0, u16::MAX.into()),
            I16 => (i16::MIN.into(), i16::MAX.into()),
            _ => (i32::MIN, i32::MAX),
        };
        match (self.fold, self.lane) {
            (Fold::Min, I32) => word(highest),
            (Fold::Max, I32) => word(lowest),
            (fold, lane) => with_lane!(lane, |T| {
                word::<T>(
                    [Sum::identity(), Prod::identity(), Min::identity(), Max::identity()][fold as usize],
                )
            }),
        }
    }

    fn is_compensated(self) -> bool {
        self.fold == Fold::Sum && self.input == F64
    }

    fn is_scaled(self) -> bool {
        self.fold == Fold::Prod && self.input == F64
    }

    /// Folds each line of a tile of its input dtype.
    pub unsafe fn fold(self, isa: Isa, shape: TileShape, tile: Tile, into: Summary) {
        if self.is_compensated() {
            return vectorize!(isa, |simd| sum_compensated(simd, shape, tile, into));
        }
        if self.is_scaled() {
            return vectorize!(isa, |simd| product::fold(simd, shape, tile, into));
        }
        let fold = |shape, tile, into| with_fold!(self, |F, C| fold::<F, C>(isa, shape, tile, into));
        if self.fold == Fold::Sum {
            narrow::sum::<false, 1>(isa, shape, tile, into, fold)
        } else {
            fold(shape, tile, into)
        }
    }

    pub unsafe fn merge(self, isa: Isa, into: Summary, later: Summary) {
        if self.is_compensated() {
            return vectorize!(isa, |simd| merge_compensated(simd, into, later));
        }
        if self.is_scaled() {
            return vectorize!(isa, |simd| product::merge(simd, into, later));
        }
        with_fold!(self, |F, C| merge::<<F as Format>::Lane, C>(isa, into, later))
    }

    /// Makes the first field the whole result.
    pub unsafe fn finish(self, isa: Isa, summary: Summary) {
        if self.is_scaled() {
            vectorize!(isa, |simd| product::finish(simd, summary));
        }
    }
}

unsafe fn fold<F: Format, C: Combine>(isa: Isa, shape: TileShape, tile: Tile, into: Summary) {
    #[inline(always)]
    unsafe fn kernel<F: Format, C: Combine, S: Simd>(simd: S, shape: TileShape, tile: Tile, into: Summary) {
        sweep::<S, VectorOf<F, S>, 0, 1>(
            shape,
            [],
            into.fields(),
            (simd, [C::identity()]),
            #[inline(always)]
            |[folded], at, []| [C::combine(folded, tile.stream_in::<F, _, _>(simd, at))],
            #[inline(always)]
            |[a], [b]| [C::combine(a, b)],
        );
    }
    vectorize!(isa, |simd| kernel::<F, C, _>(simd, shape, tile, into))
}

pub unsafe fn merge<T: Lane, C: Combine>(isa: Isa, into: Summary, later: Summary) {
    #[inline(always)]
    unsafe fn kernel<T: Lane, C: Combine, S: Simd>(simd: S, into: Summary, later: Summary) {
        into.update::<S, T::Vector<S>, 1>(
            simd,
            later,
            #[inline(always)]
            |[a], [b]| [C::combine(a, b)],
        );
    }
    vectorize!(isa, |simd| kernel::<T, C, _>(simd, into, later))
}

/// Within a tile the remainders are small enough to be added plainly.
#[inline(always)]
unsafe fn sum_compensated<S: Simd>(simd: S, shape: TileShape, tile: Tile, into: Summary) {
    // Adders bound this, so the multipliers take some of the work of `two_sum`, to the same bits.
    let minus_one = S::f64s::splat(simd, std::hint::black_box(-1.0));
    let minus = {
        #[inline(always)]
        |a: S::f64s, b: S::f64s| if const { S::u8s::LEN > 16 } { b.mul_add(minus_one, a) } else { a - b }
    };
    let add = {
        #[inline(always)]
        |[before, remainder]: [S::f64s; 2], x: S::f64s| {
            let sum = before + x;
            let share = minus(sum, before);
            let lost = minus(before, minus(sum, share)) + minus(x, share);
            [sum, remainder + zero_where(lost, lost.simd_ne(lost))]
        }
    };
    sweep::<S, S::f64s, 0, 2>(
        shape,
        [],
        into.fields(),
        (simd, [0.0; 2]),
        #[inline(always)]
        |sums, at, []| add(sums, tile.stream_in::<f64, S, _>(simd, at)),
        #[inline(always)]
        |a, b| add([a[0], a[1] + b[1]], b[0]),
    );
    into.update::<S, S::f64s, 2>(
        simd,
        into,
        #[inline(always)]
        |[sum, remainder], _| two_sum(sum, remainder),
    );
}

#[inline(always)]
unsafe fn merge_compensated<S: Simd>(simd: S, into: Summary, later: Summary) {
    into.update::<S, S::f64s, 2>(
        simd,
        later,
        #[inline(always)]
        |a, b| add_compensated(a, b),
    );
}

/// Folds the lines of a bundle.
pub struct FoldedTiles<'a> {
    pub isa: Isa,
    pub folder: Folder,
    pub tiles: Tiles<'a>,
}

impl Summarize for FoldedTiles<'_> {
    unsafe fn describe(&self, tile: usize, into: Summary, scratch: Scratch) {
        let (shape, patch) = (self.tiles)(tile, scratch);
        self.folder.fold(self.isa, shape, patch.read(self.isa, self.folder.input, scratch.input()), into);
    }

    unsafe fn merge(&self, into: Summary, later: Summary) {
        self.folder.merge(self.isa, into, later);
    }
}
