//! One loop over a strip for each step and type. The simple ones are left to the compiler to vectorise.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::{BitAnd, BitXor, Not};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::functions::{self, arithmetic, integers};
use super::strip::{Strip, StripKernel, simple, with_integer, with_real, with_unsigned};
use crate::DType::{self, *};
use crate::cpu::simd::{Isa, vectorize, vectorize_widely, with_format};
use crate::plan::{CompareOp, Step, UnaryOp};

/// The kernel of a step that computes, where `dtype` is the compute type of its last argument. A softmax's is its
/// exponential alone.
pub fn of(step: Step, dtype: DType) -> StripKernel {
    let dtype = if dtype == Bool { U8 } else { dtype };
    // SAFETY: this only makes the kernels. Whoever calls one answers for its strip.
    unsafe {
        match step {
            Step::Unary(op, _) => functions::unary(op, dtype),
            Step::Binary(op, ..) => functions::binary(op, dtype),
            Step::Compare(op, ..) => compare(op, dtype),
            Step::Select(..) => with_unsigned!(dtype, select::<T>),
            Step::Normalise { .. } => functions::exponentials::falling(dtype),
            Step::Variate(variate, _) => functions::variates::kernel(variate, dtype),
            Step::Powi(..) if dtype.is_float() => with_real!(dtype, |isa, &strip| {
                vectorize_widely!(isa, T, |zeros| strip.each_vector::<T, _, _>(
                    zeros,
                    1,
                    #[inline(always)]
                    |x, _| arithmetic::powi(x, strip.exponent)
                ))
            }),
            Step::Powi(..) => {
                with_integer!(dtype, |_, &strip| strip
                    .each(|x: T| integers::power(x.into(), strip.exponent.into()) as T))
            }
            _ => unreachable!("{step:?} computes nothing"),
        }
    }
}

/// Runs one function over `count` floats, which its results do not overlap.
pub unsafe fn apply(isa: Isa, op: UnaryOp, dtype: DType, from: *const u8, to: *mut u8, count: usize) {
    functions::unary(op, dtype)(isa, &Strip { to, a: from, b: from, c: from, count, exponent: 0 });
}

unsafe fn compare(op: CompareOp, dtype: DType) -> StripKernel {
    macro_rules! comparison {
        ($with_integer:ident, $op:tt) => {
            if dtype.is_float() {
                with_real!(dtype, simple!(each_pair, |a: T, b| a $op b))
            } else {
                $with_integer!(dtype, simple!(each_pair, |a: T, b| a $op b))
            }
        };
    }
    match op {
        CompareOp::Equal => comparison!(with_unsigned, ==),
        CompareOp::NotEqual => comparison!(with_unsigned, !=),
        CompareOp::Less => comparison!(with_integer, <),
        CompareOp::LessEqual => comparison!(with_integer, <=),
    }
}

unsafe fn select<T>(isa: Isa, &Strip { to, a, b, c, count, .. }: &Strip)
where
    T: Copy + Default + Not<Output = T> + BitAnd<Output = T> + BitXor<Output = T>,
{
    let to = from_raw_parts_mut(to.cast::<MaybeUninit<T>>(), count);
    let (conditions, [holds, fails]) =
        (from_raw_parts(a, count), [b, c].map(|from| from_raw_parts(from.cast::<T>(), count)));
    // If the compiler saw that this is a choice, it would choose between the two addresses, an element at a time.
    let ones = black_box(!T::default());
    vectorize!(isa, |simd| for ((to, &condition), (&holds, &fails)) in
        to.iter_mut().zip(conditions).zip(holds.iter().zip(fails))
    {
        to.write(fails ^ ((holds ^ fails) & if condition != 0 { ones } else { T::default() }));
    })
}
