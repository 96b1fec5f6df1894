//! Arithmetic and roundings of floats.

use fearless_simd::prelude::*;

use super::rare::except;
use crate::DType;
use crate::cpu::map::strip::{StripKernel, simple, vector, with_real};
use crate::cpu::simd::math::{Reals, power_of_two};
use crate::cpu::simd::{Real, vectorize, vectorize_widely, with_format};
use crate::plan::{BinaryOp, UnaryOp};

pub unsafe fn unary(op: UnaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match op {
        UnaryOp::Negative => with_real!(dtype, vector!(T, |x| -x)),
        UnaryOp::Abs => with_real!(dtype, vector!(T, |x| x.abs())),
        UnaryOp::Sign => with_real!(dtype, vector!(T, |x| sign(x))),
        UnaryOp::Floor => with_real!(dtype, vector!(T, |x| x.floor())),
        UnaryOp::Ceil => with_real!(dtype, vector!(T, |x| x.ceil())),
        UnaryOp::Round => with_real!(dtype, vector!(T, |x| x.round_ties_even())),
        UnaryOp::Sqrt => with_real!(dtype, vector!(T, |x| x.sqrt())),
        UnaryOp::Rsqrt => with_real!(dtype, vector!(T, |x| x.sqrt().recip())),
        _ => return None,
    })
}

pub unsafe fn binary(op: BinaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match op {
        BinaryOp::Add => with_real!(dtype, simple!(each_pair, |a: T, b| a + b)),
        BinaryOp::Subtract => with_real!(dtype, simple!(each_pair, |a: T, b| a - b)),
        BinaryOp::Multiply => with_real!(dtype, simple!(each_pair, |a: T, b| a * b)),
        BinaryOp::Divide | BinaryOp::Rescale => with_real!(dtype, vector!(T, |a, b| a / b)),
        BinaryOp::TruncDivide => with_real!(dtype, simple!(each_pair, |a: T, b| (a / b).trunc())),
        BinaryOp::FloorDivide => with_real!(
            dtype,
            simple!(
                each_pair,
                #[inline(always)]
                |a: T, b| {
                    // The quotient may have been rounded up to a whole number. The exact remainder tells.
                    let whole = (a / b).floor();
                    let rest = if whole == 0.0 { a } else { whole.mul_add(-b, a) };
                    let floor = if rest * b.signum() < 0.0 { whole - 1.0 } else { whole };
                    if a.is_infinite() && b != 0.0 { T::NAN } else { floor }
                }
            )
        ),
        BinaryOp::Remainder => with_real!(dtype, vector!(T, |a, b| remainder(a, b))),
        BinaryOp::Minimum => {
            with_real!(dtype, simple!(each_pair, |a: T, b| if a < b || a.is_nan() { a } else { b }))
        }
        BinaryOp::Maximum => {
            with_real!(dtype, simple!(each_pair, |a: T, b| if a > b || a.is_nan() { a } else { b }))
        }
        _ => return None,
    })
}

#[inline(always)]
fn sign<S: Simd, V: Reals<S>>(x: V) -> V {
    x.abs().simd_gt(x.all(0.0)).select(x.all(1.0).copysign(x), x.abs())
}

/// A quotient that was rounded up to a whole number leaves a rest of the other sign, which is exact all the same.
#[inline(always)]
fn remainder<S: Simd, V: Reals<S>>(a: V, b: V) -> V {
    let whole = (a / b).trunc();
    let is_rare =
        whole.abs().simd_ge(a.all(power_of_two(V::Element::FRACTION_BITS as i32))) | b.is_infinite();
    let rest =
        except(whole.mul_add_precise(-b, a), is_rare, [a, b], |a, b| Real::of(a.to_f64() % b.to_f64()));
    rest.copysign(b).simd_eq(rest).select(rest, rest + b).copysign(b)
}

/// `x^n` by squaring. The reciprocal comes first, so that a subnormal result does not overflow on its way.
#[inline(always)]
pub fn powi<S: Simd, V: Reals<S>>(x: V, n: i32) -> V {
    let (mut square, mut product, mut bits) =
        (if n < 0 { x.recip() } else { x }, x.all(1.0), n.unsigned_abs());
    loop {
        if bits & 1 == 1 {
            product *= square;
        }
        bits >>= 1;
        if bits == 0 {
            return product;
        }
        square *= square;
    }
}
