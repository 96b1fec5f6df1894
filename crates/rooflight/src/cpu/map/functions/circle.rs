//! Sines, cosines, tangents and angles.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use fearless_simd::prelude::*;

use super::rare::except;
use crate::DType::{self, F32};
use crate::cpu::map::strip::{Strip, StripKernel, scalar, vector};
use crate::cpu::simd::math::{Reals, acute_radians, acute_sin, power_of_two, rounder, sin_cos};
use crate::cpu::simd::{Isa, native_zeros, vectorize, vectorize_widely};
use crate::plan::{BinaryOp, UnaryOp};

/// Up to here an f32 is reduced to the first turn in f64, which needs no fused multiply-add and errs by less than 1e-8.
const REDUCIBLE: f32 = 16_777_216.0;

/// `pi / 2` in two parts. The first has 29 bits, so that its product with a count of right angles is exact.
const RIGHT_ANGLE_HIGH: f64 = 421_657_428.0 * power_of_two(-28);
const RIGHT_ANGLE_LOW: f64 = 9.920_935_796_805_404e-10;

/// The same in three parts, for f64. The first two have 33 bits, which leaves room for a count of 20.
const RIGHT_ANGLE: [f64; 3] =
    [6_746_518_852.0 * power_of_two(-32), 2_242_054_355.0 * power_of_two(-65), 2.022_266_248_795_950_6e-21];
const REDUCIBLE_DOUBLE: f64 = power_of_two(20);

/// Their ratio in `r^2` is `tan(r) / r` for `|r| <= pi / 4`, to 2e-8. It is Lambert's continued fraction, cut short.
const TAN_ABOVE: [f64; 3] = [1.0, -1.0 / 9.0, 1.0 / 945.0];
const TAN_BELOW: [f64; 3] = [1.0, -4.0 / 9.0, 1.0 / 63.0];

/// `atan(t) / t` in `t^2`, for `t` up to 1, to 3e-8.
const ATAN: [f64; 9] = [
    1.0,
    -0.33333073,
    0.19992617,
    -0.14203627,
    0.10640865,
    -0.07504148,
    0.042689784,
    -0.016067566,
    0.002849628,
];

/// A kernel of one register at a time, since the reduction in f64 takes two already.
macro_rules! reducing {
    ($function:expr) => {
        |isa, &strip| {
            vectorize!(isa, |simd| strip.each_vector::<f32, _, _>(
                native_zeros::<f32, _>(simd),
                1,
                #[inline(always)]
                |x, _| $function(simd, x)
            ))
        }
    };
}

pub unsafe fn unary(op: UnaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match (op, dtype) {
        (UnaryOp::Sin, F32) => reducing!(sin::<false, _>),
        (UnaryOp::Cos, F32) => reducing!(sin::<true, _>),
        (UnaryOp::Tan, F32) => reducing!(tan),
        (UnaryOp::Sin, _) => |isa, &strip| sin_double(isa, strip, false),
        (UnaryOp::Cos, _) => |isa, &strip| sin_double(isa, strip, true),
        (UnaryOp::Tan, _) => scalar!(each, f64::tan),
        _ => return None,
    })
}

pub unsafe fn binary(op: BinaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match (op, dtype) {
        (BinaryOp::Atan2, F32) => vector!(f32, |y, x| atan2(y, x)),
        (BinaryOp::Atan2, _) => scalar!(each_pair, f64::atan2),
        _ => return None,
    })
}

#[inline(always)]
fn nearest_whole<S: Simd, V: Reals<S>>(x: V) -> V {
    x + x.all(rounder::<V::Element>()) - x.all(rounder::<V::Element>())
}

/// The sine, or with `COSINE` the cosine.
#[inline(always)]
fn sin<const COSINE: bool, S: Simd>(_: S, x: S::f32s) -> S::f32s {
    #[inline(always)]
    fn reduced<S: Simd, const COSINE: bool>(x: S::f64s) -> S::f64s {
        let turns = x.mul_add(0.5 / PI, if COSINE { 0.25 } else { -0.0 });
        acute_radians(turns - nearest_whole(turns))
    }

    let (low, high) = x.widen();
    let usual = acute_sin(reduced::<S, COSINE>(low).narrow(reduced::<S, COSINE>(high)));
    except(usual, x.abs().simd_gt(REDUCIBLE), [x; 2], |x, _| if COSINE { x.cos() } else { x.sin() })
}

/// The kernel of the sine, or of the cosine, which is the sine of one more right angle.
#[inline(never)]
unsafe fn sin_double(isa: Isa, strip: Strip, is_cosine: bool) {
    let exact: fn(f64, f64) -> f64 = if is_cosine { |x, _| x.cos() } else { |x, _| x.sin() };
    let offset = rounder::<f64>() + f64::from(is_cosine);
    vectorize_widely!(isa, f64, |zeros| strip.each_vector::<f64, _, _>(
        zeros,
        1,
        #[inline(always)]
        |x, _| shifted_sin(x, offset, exact)
    ))
}

/// `offset` is the [`rounder`], plus the right angles that are added to x.
#[inline(always)]
fn shifted_sin<S: Simd, V: SimdFloat<S, Element = f64>>(x: V, offset: f64, exact: fn(f64, f64) -> f64) -> V {
    let count = nearest_whole(x * FRAC_2_PI);
    let (first, second) = (count.mul_add(-RIGHT_ANGLE[0], x), count * RIGHT_ANGLE[1]);
    let high = first - second;
    let low = count.mul_add(-RIGHT_ANGLE[2], first - high - second);
    let angle = high + low;
    let [usual, _] = sin_cos(count + offset, angle, high - angle + low);
    // Where nearly all of x cancels, three parts are too few.
    let is_rare = x.abs().simd_gt(REDUCIBLE_DOUBLE) | angle.abs().simd_lt(count.abs() * power_of_two(-60));
    // A zero keeps its sign.
    except(usual.simd_eq(0.0).select(x, usual), is_rare, [x; 2], exact)
}

/// What is left after whole right angles keeps its digits however small it is, so the poles are accurate too.
#[inline(always)]
fn tan<S: Simd>(_: S, x: S::f32s) -> S::f32s {
    /// The rest, and a half of either sign if the count is odd or else 0.
    #[inline(always)]
    fn reduced<S: Simd>(x: S::f64s) -> [S::f64s; 2] {
        let count = nearest_whole(x * FRAC_2_PI);
        let rest = count.mul_add(-RIGHT_ANGLE_LOW, count.mul_add(-RIGHT_ANGLE_HIGH, x));
        [rest, count * 0.5 - nearest_whole(count * 0.5)]
    }

    let (low, high) = x.widen();
    let (low, high) = (reduced::<S>(low), reduced::<S>(high));
    let (rest, is_even) = (low[0].narrow(high[0]), low[1].narrow(high[1]).simd_eq(0.0));
    let (above, below) = (rest * (rest * rest).polynomial(&TAN_ABOVE), (rest * rest).polynomial(&TAN_BELOW));
    let usual = is_even.select(above, -below) / is_even.select(below, above);
    except(usual, x.abs().simd_gt(REDUCIBLE), [x; 2], |x, _| x.tan())
}

#[inline(always)]
fn atan2<S: Simd, V: SimdFloat<S, Element = f32>>(y: V, x: V) -> V {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.simd_gt(run);
    let ratio = is_steep.select(run, rise) / is_steep.select(rise, run);
    // Two infinities lie on the diagonal, and two zeros on the axis.
    let slope = rise.simd_eq(run).select(x.all(1.0).zero_where(run.simd_eq(0.0)), ratio);
    let flat = slope * (slope * slope).polynomial(&ATAN);
    let acute = is_steep.select(x.all(FRAC_PI_2) - flat, flat);
    x.is_sign_negative().select(x.all(PI) - acute, acute).copysign(y)
}
