//! C's `pow`. It errs by the last place of the result's logarithm, so that must have more digits than the result.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

use super::rare::except;
use crate::DType;
use crate::cpu::map::strip::{Strip, StripKernel, vector};
use crate::cpu::simd::math::{
    Reals, exp, inverse_factorials, log, log_parts, power_of_two, rounder, twice_inverse_odds,
};
use crate::cpu::simd::{Isa, Wide, vectorize, vectorize_widely};
use crate::plan::BinaryOp;

/// `ln(2)` in two parts. The first has 42 bits, so that its product with an exponent is exact.
const LN_2: [f64; 2] = [3_048_493_539_143.0 * power_of_two(-42), 5.497_923_018_708_371e-14];
/// `2 / 3`, and what that lacks.
const TWO_THIRDS: [f64; 2] = [2.0 / 3.0, power_of_two(-53) / 3.0];
/// `(2 atanh(s) - 2 s - 2 s^3 / 3) / s^5` in `s^2`, and `(e^r - 1 - r) / r^2`.
const ATANH: [f64; 11] = twice_inverse_odds(5);
const EXP: [f64; 12] = inverse_factorials(2, 1, 1.0);
/// Up to here a logarithm is that of a normal number.
const ORDINARY: f64 = 700.0;

pub unsafe fn binary(op: BinaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match (op, dtype) {
        (BinaryOp::Pow, DType::F32) => vector!(Wide<f32>, |x, y| pow_single(x, y)),
        (BinaryOp::Pow, _) => |isa, &strip| pow_doubles(isa, strip),
        _ => return None,
    })
}

/// Of f32 in f64 lanes.
#[inline(always)]
fn pow_single<S: Simd, V: Reals<S>>(x: V, y: V) -> V {
    let (zero, one) = (x.all(0.0), x.all(1.0));
    let trivial = y.simd_eq(zero) | x.simd_eq(one) | (x.simd_eq(-one) & y.is_infinite());
    signed(trivial.select(one, exp(y * log(x.abs()))), x, y)
}

/// `x^y`, from `|x|^y`.
#[inline(always)]
fn signed<S: Simd, V: Reals<S>>(magnitude: V, x: V, y: V) -> V {
    let (whole, half) = (y.floor().simd_eq(y), y * x.all(0.5));
    let signed = (whole & half.floor().simd_ne(half)).select(magnitude.copysign(x), magnitude);
    (x.simd_lt(x.all(0.0)) & x.is_finite() & !whole).select(x.all(f64::NAN), signed)
}

/// The C library gives NaN in these two cases when the other operand is a signalling one.
fn pow_by_library(x: f64, y: f64) -> f64 {
    if x == 1.0 || y == 0.0 { 1.0 } else { x.powf(y) }
}

unsafe fn pow_doubles(isa: Isa, strip: Strip) {
    #[inline(always)]
    unsafe fn run<S: Simd, V: SimdFloat<S, Element = f64>>(zeros: V, strip: Strip) {
        // With no fused multiply-add, exact products would take longer than the library does.
        if const { cfg!(target_arch = "x86_64") && S::u8s::LEN == 16 } {
            return strip.each_pair(pow_by_library);
        }
        strip.each_vector::<f64, _, _>(
            zeros,
            2,
            #[inline(always)]
            |x, y| pow_double(x, y),
        )
    }
    vectorize_widely!(isa, f64, |zeros| run(zeros, strip))
}

#[inline(always)]
fn pow_double<S: Simd, V: SimdFloat<S, Element = f64>>(x: V, y: V) -> V {
    let size = x.abs();
    let [high, low] = long_log(size);
    let [exponent, lost] = exact_product(y, high);
    let is_ordinary = size.simd_ge(f64::MIN_POSITIVE) & size.is_finite() & exponent.abs().simd_le(ORDINARY);
    let vanishes = size.simd_eq(0.0) & y.simd_gt(0.0);
    let mut usual = long_exp(exponent, y.mul_add(low, lost)).zero_where(vanishes);
    if x.is_sign_negative().any_true() {
        usual = signed(usual, x, y);
    }
    except(usual, !(is_ordinary | vanishes), [x, y], pow_by_library)
}

/// The product, and what its rounding lost.
#[inline(always)]
fn exact_product<S: Simd, V: Reals<S>>(a: V, b: V) -> [V; 2] {
    [a * b, a.mul_sub_precise(b, a * b)]
}

/// Likewise, where the first is 0 or the larger in size.
#[inline(always)]
fn exact_sum<S: Simd, V: Reals<S>>(large: V, small: V) -> [V; 2] {
    [large + small, large - (large + small) + small]
}

/// The logarithm of a positive normal number, in two parts that together err by 2^-63 of it.
#[inline(always)]
fn long_log<S: Simd, V: SimdFloat<S, Element = f64>>(x: V) -> [V; 2] {
    let (exponent, f) = log_parts(x);
    let inverse = (f + 2.0).recip();
    // The logarithm of 1 + f is twice the atanh of s = f / (2 + f).
    let s = f * inverse;
    let s_lost = s.mul_add_precise(-f, f - (s + s)) * inverse;
    let [square, square_lost] = exact_product(s, s);
    let [cube, cube_lost] = exact_product(square, s);
    let [cubic, cubic_lost] = exact_product(cube, x.all(TWO_THIRDS[0]));
    let later = square.mul_add(square.polynomial(&ATANH), TWO_THIRDS[1]);
    let slope = square.mul_add(square.mul_add(2.0, 2.0), 2.0);
    let lost = square_lost.mul_add(s, cube_lost).mul_add(TWO_THIRDS[0], s_lost.mul_add(slope, cubic_lost));

    let [sum, first_lost] = exact_sum(exponent * LN_2[0], s + s);
    let [sum, second_lost] = exact_sum(sum, cubic);
    exact_sum(sum, cube.mul_add(later, exponent.mul_add(LN_2[1], lost + (first_lost + second_lost))))
}

/// `e^(high + low)`, where that is a normal number and `low` is near the last place of `high`.
#[inline(always)]
fn long_exp<S: Simd, V: SimdFloat<S, Element = f64>>(high: V, low: V) -> V {
    let offset = rounder::<f64>() + 1023.0;
    let rounded = high.mul_add(LOG2_E, offset);
    let (count, power) = (rounded - offset, V::from_bits(rounded.to_bits() << 52));
    let (exact, rest) = (count.mul_add(-LN_2[0], high), count.mul_add(-LN_2[1], low));
    let r = exact + rest;
    let [first, lost] = exact_sum(high.all(1.0), exact);
    (first + (r * r).mul_add(r.polynomial(&EXP), rest + lost)) * power
}
