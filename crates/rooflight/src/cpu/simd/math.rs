//! The elementary functions of vectors that several ops use.
//!
//! The f32 polynomials are minimax fits, weighted for the function's relative error, which each one states. The f64
//! ones are Taylor series. Coefficients start at the lowest power.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};
use std::mem::transmute_copy;

use fearless_simd::prelude::*;

use super::Real;

/// Whether `min` and `max` give their second operand on a tie or a NaN, as `minps` and `maxps` do.
pub const KEEPS_SECOND: bool = cfg!(target_arch = "x86_64");

/// Zero where `condition` holds, and `x` elsewhere.
#[inline(always)]
pub fn zero_where<S: Simd, V: SimdBase<S>>(x: V, condition: V::Mask) -> V {
    if const { S::u8s::LEN == 64 } {
        return condition.select(V::splat(x.token(), Default::default()), x);
    }
    // A selection goes by each lane's sign, which the compiler would spread over the lane once more.
    let bits = !condition.to_vector();
    // SAFETY: a mask's vector is as wide as those that it selects from, and any bits are a vector.
    unsafe { transmute_copy(&(bits & transmute_copy::<V, <V::Mask as SimdMask<S>>::Ints>(&x))) }
}

/// A vector of f32 or f64.
pub trait Reals<S: Simd>: SimdFloat<S, Element: Real> {
    const SINGLE: bool = size_of::<Self::Element>() == 4;

    /// A vector of `value`.
    #[inline(always)]
    fn all(self, value: f64) -> Self {
        Self::splat(self.token(), Real::of(value))
    }

    /// Zero where `condition` holds, and itself elsewhere.
    #[inline(always)]
    fn zero_where(self, condition: Self::Mask) -> Self {
        zero_where(self, condition)
    }

    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        self.scaled_polynomial(coefficients, 1.0)
    }

    #[inline(always)]
    fn scaled_polynomial(self, coefficients: &[f64], scale: f64) -> Self {
        let mut sum = self.all(scale * coefficients[coefficients.len() - 1]);
        for power in (0..coefficients.len() - 1).rev() {
            sum = sum.mul_add(self, self.all(scale * coefficients[power]));
        }
        sum
    }
}

impl<S: Simd, V: SimdFloat<S, Element: Real>> Reals<S> for V {}

/// `(e^r - 1 - r) / r^2` for `|r| <= ln(2) / 2`, to 1.1e-7.
const EXP_SINGLE: [f64; 4] = [0.4999923, 0.16667116, 0.041890297, 0.008312521];
const EXP_DOUBLE: [f64; 11] = inverse_factorials(2, 1, 1.0);
/// `(2 atanh(s) - 2 s) / s^3` in `s^2`, for `|s| <= 3 - sqrt(8)`, to 1e-9.
const LOG_SINGLE: [f64; 3] = [0.66666776, 0.39977536, 0.2987191];
const LOG_DOUBLE: [f64; 9] = twice_inverse_odds(3);
/// `ln(1 + f) / f`, where `1 + f` is within a factor `sqrt(2)` of 1, to 1.8e-7.
pub const LOG1P_SINGLE: [f64; 8] =
    [1.0, -0.5000032, 0.33334714, -0.24971227, 0.19906878, -0.17243233, 0.1618055, -0.10082416];
/// `(sin(r) - r) / r^3` in `r^2`, for `|r| <= pi / 2`, to 1e-8.
const SIN_SINGLE: [f64; 4] = [-0.1666666, 0.0083330665, -0.00019809601, 2.6057762e-6];
/// `(r - sin(r)) / r^3` and `(cos(r) - 1 + r^2 / 2) / r^4` in `r^2`, for `|r| <= pi / 4`.
const SIN_DOUBLE: [f64; 8] = inverse_factorials(3, 2, -1.0);
const COS_DOUBLE: [f64; 7] = inverse_factorials(4, 2, -1.0);

/// `1 / n!` for each `step`-th n from `first` on, where each has `sign` times the sign of the one before.
pub const fn inverse_factorials<const N: usize>(first: usize, step: usize, sign: f64) -> [f64; N] {
    let (mut series, mut term, mut n, mut value) = ([0.0; N], 0, 0, 1.0);
    while term < N {
        while n < first + term * step {
            n += 1;
            value /= n as f64;
        }
        series[term] = value;
        (term, value) = (term + 1, value * sign);
    }
    series
}

/// `2 / n` for each odd n from `first` on.
pub const fn twice_inverse_odds<const N: usize>(first: usize) -> [f64; N] {
    let (mut series, mut term) = ([0.0; N], 0);
    while term < N {
        series[term] = 2.0 / (first + 2 * term) as f64;
        term += 1;
    }
    series
}

/// `ln(2)` in two parts. The first is short, so that its product with an exponent is exact even with no fused
/// multiply-add.
const LN_2_HIGH: f64 = 355.0 / 512.0;
const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// A power of two that moves every subnormal, and the first power to overflow, among the normal numbers.
const LIFT: f64 = 64.0;

pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// Adding this to a small number rounds it to an integer, and leaves that in the low bits.
#[inline(always)]
pub fn rounder<T: Real>() -> f64 {
    1.5 * power_of_two(T::FRACTION_BITS as i32)
}

/// `r`, where `x = n ln(2) + r`.
#[inline(always)]
fn exp_rest<S: Simd, V: Reals<S>>(x: V, n: V) -> V {
    n.mul_add(x.all(-LN_2_LOW), n.mul_add(x.all(-LN_2_HIGH), x))
}

/// `(e^r - 1) / r`, times a constant power of two, which goes into the coefficients.
#[inline(always)]
fn exp_slope<S: Simd, V: Reals<S>>(r: V, scale: f64) -> V {
    let series: &[f64] = if V::SINGLE { &EXP_SINGLE } else { &EXP_DOUBLE };
    r.scaled_polynomial(series, scale).mul_add(r, r.all(scale))
}

/// `2^(n + lift)` and `r`, for the nearest `n`. The power must be a normal number.
#[inline(always)]
fn exp_split<S: Simd, V: Reals<S>>(x: V, lift: V) -> (V, V) {
    let offset = lift + x.all(rounder::<V::Element>() + f64::from(V::Element::EXPONENT_BIAS));
    let rounded = x.mul_add(x.all(LOG2_E), offset);
    (V::from_bits(rounded.to_bits() << V::Element::FRACTION_BITS), exp_rest(x, rounded - offset))
}

/// The same, with `e^r - 1` in place of `r`.
#[inline(always)]
pub fn exp_parts<S: Simd, V: Reals<S>>(x: V, lift: V) -> (V, V) {
    let (power, r) = exp_split(x, lift);
    (power, r * exp_slope(r, 1.0))
}

/// Below this, `e^x` rounds to zero.
#[inline(always)]
fn exp_floor<T: Real>() -> f64 {
    -f64::from(T::EXPONENT_BIAS + T::FRACTION_BITS) * LN_2
}

/// `e^x` where `x` is at most 40.
#[inline(always)]
pub fn exp_falling<S: Simd, V: Reals<S>>(x: V) -> V {
    #[cfg(target_arch = "x86_64")]
    if const { V::SINGLE && S::u8s::LEN == 64 && V::LEN == 16 } {
        use std::arch::x86_64::*;
        let (rounder, floor) = (x.all(rounder::<f32>()), x.all(exp_floor::<f32>()));
        let n = x.mul_add(x.all(LOG2_E), rounder) - rounder;
        let r = exp_rest(x, n);
        let unscaled = exp_slope(r, 1.0).mul_add(r, x.all(1.0));
        // SAFETY: only AVX-512 has registers of 64 bytes, and `V` is laid out as one.
        return unsafe {
            let alive = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(transmute_copy(&x), transmute_copy(&floor));
            transmute_copy(&_mm512_maskz_scalef_ps(alive, transmute_copy(&unscaled), transmute_copy(&n)))
        };
    }
    // The power is lifted and the series lowered, so that a subnormal is rounded once. At the floor the power's bits
    // are 0, which spares hidden elements the slow path that an underflow takes on some chips.
    let floor = x.all(-(f64::from(V::Element::EXPONENT_BIAS) + LIFT) * LN_2);
    let (power, r) =
        exp_split(if KEEPS_SECOND { floor.max(x) } else { x.simd_lt(floor).select(floor, x) }, x.all(LIFT));
    let drop = power_of_two(-LIFT as i32);
    exp_slope(r, drop).mul_add(r, x.all(drop)) * power
}

#[inline(always)]
pub fn exp<S: Simd, V: Reals<S>>(x: V) -> V {
    let floor = x.all(exp_floor::<V::Element>());
    if const { cfg!(target_arch = "x86_64") && V::SINGLE && S::u8s::LEN == 64 && V::LEN == 16 } {
        // Its scaling overflows as it should, so it serves any x that is not huge.
        return exp_falling((-floor).simd_lt(x).select(-floor, x));
    }
    // Far from both ends of the range, lifting changes no bit, and it takes as many instructions as the rest.
    if x.abs().simd_le(x.all(LIFT * LN_2)).all_true() {
        let (power, rest) = exp_parts(x, x.all(0.0));
        return rest.mul_add(power, power);
    }
    let negative = x.simd_lt(x.all(0.0));
    let (power, rest) =
        exp_parts(x.simd_gt(-floor).select(-floor, x), negative.select(x.all(LIFT), x.all(-LIFT)));
    rest.mul_add(power, power).zero_where(x.simd_lt(floor)) * undoing_lift(x)
}

/// The factor that takes back the lift of a power with this exponent, which was towards 1.
#[inline(always)]
fn undoing_lift<S: Simd, V: Reals<S>>(x: V) -> V {
    x.simd_lt(x.all(0.0)).select(x.all(power_of_two(-LIFT as i32)), x.all(power_of_two(LIFT as i32)))
}

/// `2^x`, which is exact where `x` is whole.
#[inline(always)]
pub fn exp2<S: Simd, V: Reals<S>>(x: V) -> V {
    let (end, negative) = (x.all(-exp_floor::<V::Element>() * LOG2_E), x.simd_lt(x.all(0.0)));
    let (within, lift) = (x.simd_gt(end).select(end, x), negative.select(x.all(LIFT), x.all(-LIFT)));
    let offset = lift + x.all(rounder::<V::Element>() + f64::from(V::Element::EXPONENT_BIAS));
    let rounded = within + offset;
    let power = V::from_bits(rounded.to_bits() << V::Element::FRACTION_BITS);
    let r = (within - (rounded - offset)) * x.all(LN_2);
    (r * exp_slope(r, 1.0)).mul_add(power, power).zero_where(x.simd_lt(-end)) * undoing_lift(x)
}

/// `e^x - 1` where `x` is not positive.
#[inline(always)]
pub fn expm1_falling<S: Simd, V: Reals<S>>(x: V) -> V {
    let floor = x.all(-40.0);
    let (power, rest) = exp_parts(x.simd_lt(floor).select(floor, x), x.all(0.0));
    rest.mul_add(power, power - x.all(1.0))
}

/// `e` and `f`, where a positive normal `x` is `2^e (1 + f)`, and `1 + f` is within a factor `sqrt(2)` of 1.
#[inline(always)]
pub fn log_parts<S: Simd, V: Reals<S>>(x: V) -> (V, V) {
    let (shift, one) = (V::Element::FRACTION_BITS, x.all(1.0).to_bits());
    let biased = (x.to_bits() + (one - x.all(FRAC_1_SQRT_2).to_bits())) >> shift;
    let rounder = rounder::<V::Element>();
    let exponent = V::from_bits(biased | x.all(rounder).to_bits())
        - x.all(rounder + f64::from(V::Element::EXPONENT_BIAS));
    (exponent, V::from_bits(x.to_bits() + one - (biased << shift)) - x.all(1.0))
}

/// `ln(1 + f)`, for an `f` of [`log_parts`].
#[inline(always)]
pub fn short_log1p<S: Simd, V: Reals<S>>(f: V) -> V {
    let s = f / (f + f.all(2.0));
    let series = if V::SINGLE { (s * s).polynomial(&LOG_SINGLE) } else { (s * s).polynomial(&LOG_DOUBLE) };
    // As 2 s = f - s f, the leading term is exact.
    s.mul_add(series.mul_sub(s * s, f), f)
}

#[inline(always)]
pub fn log<S: Simd, V: Reals<S>>(x: V) -> V {
    logarithm::<false, _, _>(x)
}

/// The natural one, or with `BINARY` that to base 2.
#[inline(always)]
pub fn logarithm<const BINARY: bool, S: Simd, V: Reals<S>>(x: V) -> V {
    let zero = x.all(0.0);
    let small = x.simd_lt(x.all(power_of_two(-LIFT as i32)));
    let (exponent, fraction) = log_parts(small.select(x * x.all(power_of_two(LIFT as i32)), x));
    let exponent = small.select(exponent - x.all(LIFT), exponent);
    let rest = short_log1p(fraction);
    let finite =
        if BINARY { rest.mul_add(x.all(LOG2_E), exponent) } else { exponent.mul_add(x.all(LN_2), rest) };
    let outside = x.simd_eq(zero).select(x.all(f64::NEG_INFINITY), x.all(f64::NAN));
    x.simd_gt(zero).select(x.simd_eq(x.all(f64::INFINITY)).select(x, finite), outside)
}

#[inline(always)]
pub fn tanh<S: Simd, V: Reals<S>>(x: V) -> V {
    let less_one = expm1_falling(x.abs() * x.all(-2.0));
    (less_one / (less_one + x.all(2.0))).copysign(x)
}

/// The angle within a right angle of 0 that has the same sine as `turns`, which is within half a turn of 0.
#[inline(always)]
pub fn acute_radians<S: Simd, V: Reals<S>>(turns: V) -> V {
    turns.abs().simd_gt(turns.all(0.25)).select(turns.all(0.5).copysign(turns) - turns, turns)
        * turns.all(TAU)
}

/// The sine of an angle within a right angle of 0.
#[inline(always)]
pub fn acute_sin<S: Simd, V: SimdFloat<S, Element = f32>>(angle: V) -> V {
    let square = angle * angle;
    angle * square.polynomial(&SIN_SINGLE).mul_add(square, 1.0)
}

/// The sine and the cosine of some right angles plus `angle + rest`. Their count is in the low bits of `rounded`, as
/// [`rounder`] leaves it. The angle is within `pi / 4` of 0, and the rest is below its last place.
#[inline(always)]
pub fn sin_cos<S: Simd, V: SimdFloat<S, Element = f64>>(rounded: V, angle: V, rest: V) -> [V; 2] {
    let (square, one) = (angle * angle, angle.all(1.0));
    let half = square * 0.5;
    let falling = one - half;
    let sine = angle - (angle * square).mul_sub(square.polynomial(&SIN_DOUBLE), rest * falling);
    let lost = (one - falling - half) - angle * rest;
    let cosine = falling + (square * square).mul_add(square.polynomial(&COS_DOUBLE), lost);

    let count = rounded.to_bits();
    let is_odd = V::from_bits(count << 63).is_sign_negative();
    let [sine_sign, cosine_sign] = [count >> 1 << 63, (count ^ count >> 1) << 63];
    [
        V::from_bits(is_odd.select(cosine, sine).to_bits() ^ sine_sign),
        V::from_bits(is_odd.select(sine, cosine).to_bits() ^ cosine_sign),
    ]
}
