//! Casts dense runs from any dtype to any other, with one rounding.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use fearless_simd::prelude::*;
use half::{bf16, f16};

use crate::DType::{self, *};
use crate::cpu::simd::{Format, Isa, each_vector, prefetch, vectorize, vectorize_widely, with_format};
use crate::cpu::tuning::PREFETCH_BYTES;
use crate::plan::Origin;
use crate::{f8_e4m3, f8_e5m2};

/// Casts `count` elements. The two runs do not overlap. A bool is read as any byte, and written as 0 or 1.
pub unsafe fn convert(isa: Isa, from: Origin, to: Origin, count: usize) {
    let (source, target) = (from.address, to.address);
    match (from.dtype, to.dtype) {
        (BF16, F32) => reformat::<bf16, f32>(isa, source, target, count),
        (F32, BF16) => reformat::<f32, bf16>(isa, source, target, count),
        (F16, F32) => reformat::<f16, f32>(isa, source, target, count),
        (F32, F16) => reformat::<f32, f16>(isa, source, target, count),
        (F8E4M3, F32) => recode(isa, source, target, count, f8_e4m3::to_f32),
        (F32, F8E4M3) => recode(isa, source, target, count, f8_e4m3::from_f32),
        (F8E5M2, F32) => recode(isa, source, target, count, f8_e5m2::to_f32),
        (F32, F8E5M2) => recode(isa, source, target, count, f8_e5m2::from_f32),
        (Bool | U8 | I8, Bool) | (Bool, U8 | I8) => cast(isa, source, target, count, |x: u8| x != 0),
        (a, b) if a == b || (a.is_integer() && b.is_integer() && a.size() == b.size()) => {
            target.copy_from_nonoverlapping(source, count * a.size());
        }
        (Bool, F32) => cast(isa, source, target, count, |x: u8| f32::from(x != 0)),
        (a, b) if a != a.compute() || b != b.compute() => convert_through(isa, from, F32, to, count),
        (Bool, _) => convert_through(isa, from, U8, to, count),
        _ => convert_plain(isa, from, to, count),
    }
}

/// Between f32 and a half.
unsafe fn reformat<A: Format<Lane = f32>, B: Format<Lane = f32>>(
    isa: Isa,
    from: *const u8,
    to: *mut u8,
    count: usize,
) {
    #[inline(always)]
    unsafe fn kernel<A: Format<Lane = f32>, B: Format<Lane = f32>, S: Simd, V: SimdBase<S, Element = f32>>(
        zeros: V,
        from: *const u8,
        to: *mut u8,
        count: usize,
    ) {
        each_vector(
            count,
            V::LEN,
            #[inline(always)]
            |start, count| {
                let (from, to) = (from.add(start * A::SIZE), to.add(start * B::SIZE));
                // The halves are the side that may be in memory.
                prefetch(if A::SIZE < B::SIZE { from } else { to.cast_const() }.wrapping_add(PREFETCH_BYTES));
                B::store(to, count, A::load::<S, V>(zeros.token(), from, count));
            },
        );
    }
    vectorize_widely!(isa, f32, |zeros| kernel::<A, B, _, _>(zeros, from, to, count))
}

unsafe fn cast<A: Copy, B>(isa: Isa, from: *const u8, to: *mut u8, count: usize, cast: impl Fn(A) -> B) {
    vectorize!(isa, |simd| for i in 0..count {
        to.cast::<B>().add(i).write(cast(*from.cast::<A>().add(i)));
    })
}

/// As [`cast`], for one that is too long to leave scalar. A loop over slices is vectorised with debug assertions too.
unsafe fn recode<A: Copy, B>(isa: Isa, from: *const u8, to: *mut u8, count: usize, cast: impl Fn(A) -> B) {
    let (from, to) =
        (from_raw_parts(from.cast::<A>(), count), from_raw_parts_mut(to.cast::<MaybeUninit<B>>(), count));
    vectorize!(isa, |simd| for (to, &from) in to.iter_mut().zip(from) {
        to.write(cast(from));
    })
}

/// Among integers, f32 and f64, and from those to bool.
unsafe fn convert_plain(isa: Isa, from: Origin, to: Origin, count: usize) {
    macro_rules! casts {
        ($from:expr, [$($sources:tt)*], $to:expr, [$($targets:tt)*]) => {
            with_format!($from, [$($sources)*], |A| with_format!($to, [$($targets)*], |B| {
                cast(isa, from.address, to.address, count, |x: A| x as B)
            }))
        };
    }
    // Where the sign makes no difference, the unsigned type's kernel serves.
    let unsigned = |dtype: DType| {
        if dtype.is_integer() { dtype.unsigned() } else { dtype }
    };
    match (from.dtype, to.dtype) {
        (a, Bool) => with_format!(unsigned(a), [U16: u16, U32: u32, U64: u64, F32: f32, F64: f64], |A| {
            cast(isa, from.address, to.address, count, |x: A| x != A::default())
        }),
        (F32, F64) => cast(isa, from.address, to.address, count, |x: f32| f64::from(x)),
        (F64, F32) => cast(isa, from.address, to.address, count, |x: f64| x as f32),
        (a @ (F32 | F64), b) => {
            casts!(a, [F32: f32, F64: f64], b, [U8: u8, I8: i8, U16: u16, I16: i16, U32: u32, I32: i32, U64: u64, I64: i64])
        }
        (U8 | I8 | U16 | I16, F32 | F64) => convert_through(isa, from, I32, to, count),
        (a, b @ (F32 | F64)) => casts!(a, [U32: u32, I32: i32, U64: u64, I64: i64], b, [F32: f32, F64: f64]),
        (a, b) => match (a.size(), unsigned(b)) {
            (1, b) => casts!(a, [U8: u8, I8: i8], b, [U16: u16, U32: u32, U64: u64]),
            (2, b) => casts!(a, [U16: u16, I16: i16], b, [U8: u8, U32: u32, U64: u64]),
            (4, b) => casts!(a, [U32: u32, I32: i32], b, [U8: u8, U16: u16, U64: u64]),
            (_, b) => casts!(U64, [U64: u64], b, [U8: u8, U16: u16, U32: u32]),
        },
    }
}

/// In two steps, of which the first is exact, or else rounds to odd: that leaves the second to round as if alone.
#[inline(never)]
unsafe fn convert_through(isa: Isa, from: Origin, dtype: DType, to: Origin, count: usize) {
    const PIECE: usize = 512;
    let mut buffer = MaybeUninit::<[u32; PIECE]>::uninit();
    let between = Origin { address: buffer.as_mut_ptr().cast(), dtype };
    for start in (0..count).step_by(PIECE) {
        let (from, count) = (from.offset(start as isize), PIECE.min(count - start));
        let (source, target) = (from.address, between.address);
        match from.dtype {
            F64 => cast(isa, source, target, count, round_to_odd),
            U32 => cast(isa, source, target, count, |x: u32| round_to_odd(x.into())),
            I32 => cast(isa, source, target, count, |x: i32| round_to_odd(x.into())),
            U64 => cast(isa, source, target, count, round_integer_to_odd),
            I64 => cast(isa, source, target, count, |x: i64| {
                round_integer_to_odd(x.unsigned_abs()).copysign(x as f32)
            }),
            _ => convert(isa, from, between, count),
        }
        convert(isa, between, to.offset(start as isize), count);
    }
}

/// Truncates, and sets the last bit if that lost anything.
#[inline(always)]
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    let truncated = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(truncated | u32::from(f64::from(nearest) != x))
}

#[inline(always)]
fn round_integer_to_odd(x: u64) -> f32 {
    let dropped = (u64::BITS - f32::MANTISSA_DIGITS).saturating_sub(x.leading_zeros());
    let truncated = x >> dropped << dropped;
    (truncated | u64::from(truncated != x) << dropped) as f32
}
