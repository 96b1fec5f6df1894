//! Exponentials and logarithms, and the activations that are made of them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2};

use fearless_simd::prelude::*;

use crate::DType;
use crate::cpu::map::strip::{StripKernel, vector, with_real};
use crate::cpu::simd::math::{Reals, exp, exp_falling, exp_parts, exp2, log, logarithm, power_of_two, tanh};
use crate::cpu::simd::{Real, vectorize, vectorize_widely, with_format};
use crate::plan::UnaryOp;

pub unsafe fn unary(op: UnaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match op {
        UnaryOp::Exp => with_real!(dtype, vector!(T, |x| exp(x))),
        UnaryOp::Exp2 => with_real!(dtype, vector!(T, |x| exp2(x))),
        UnaryOp::Expm1 => with_real!(dtype, vector!(T, |x| expm1(x))),
        UnaryOp::Log => with_real!(dtype, vector!(T, |x| log(x))),
        UnaryOp::Log2 => with_real!(dtype, vector!(T, |x| logarithm::<true, _, _>(x))),
        UnaryOp::Log1p => with_real!(dtype, vector!(T, |x| log1p(x))),
        UnaryOp::Tanh => with_real!(dtype, vector!(T, |x| tanh(x))),
        UnaryOp::Sigmoid => with_real!(dtype, vector!(T, |x| sigmoid(x))),
        UnaryOp::Softplus => with_real!(dtype, vector!(T, |x| softplus(x))),
        UnaryOp::Silu => with_real!(dtype, vector!(T, |x| silu(x))),
        UnaryOp::GeluTanh => with_real!(dtype, vector!(T, |x| gelu_tanh(x))),
        _ => return None,
    })
}

/// The exponential of a gap to a row's maximum, with the bits that the row's total was made of.
pub unsafe fn falling(dtype: DType) -> StripKernel {
    with_real!(dtype, vector!(T, |gap| exp_falling(gap)))
}

/// The silu of its first operand, of which the second is the sigmoid.
pub fn gating(dtype: DType) -> StripKernel {
    // SAFETY: this only makes the kernel. Whoever calls it answers for its strip.
    unsafe { with_real!(dtype, vector!(T, |x, gate| gated(x, gate))) }
}

/// It is halved on the way, since near the end of the range the power of two alone would overflow.
#[inline(always)]
fn expm1<S: Simd, V: Reals<S>>(x: V) -> V {
    let (floor, ceiling) = (x.all(-40.0), x.all((f64::from(V::Element::EXPONENT_BIAS) + 1.25) * LN_2));
    let within = x.simd_lt(floor).select(floor, x.simd_gt(ceiling).select(ceiling, x));
    let (power, rest) = exp_parts(within, x.all(-1.0));
    let half = rest.mul_add(power, power - x.all(0.5));
    x.abs().simd_lt(x.all(power_of_two(-60))).select(x, half + half)
}

#[inline(always)]
pub fn log1p<S: Simd, V: Reals<S>>(x: V) -> V {
    let sum = x + x.all(1.0);
    // What the sum rounded away, times the logarithm's slope.
    let correction = (x - (sum - x.all(1.0))) / sum;
    sum.simd_eq(x.all(1.0)).select(x, log(sum) + correction.zero_where(correction.is_nan()))
}

#[inline(always)]
pub fn sigmoid<S: Simd, V: Reals<S>>(x: V) -> V {
    let small = exp_falling(-x.abs());
    x.simd_lt(x.all(0.0)).select(small, x.all(1.0)) / (small + x.all(1.0))
}

#[inline(always)]
fn softplus<S: Simd, V: Reals<S>>(x: V) -> V {
    x.zero_where(x.simd_lt(x.all(0.0))) + log1p(exp_falling(-x.abs()))
}

/// `x * gate`, and 0 at minus infinity.
#[inline(always)]
fn gated<S: Simd, V: Reals<S>>(x: V, gate: V) -> V {
    x.zero_where(x.simd_eq(x.all(f64::NEG_INFINITY))) * gate
}

#[inline(always)]
pub fn silu<S: Simd, V: Reals<S>>(x: V) -> V {
    gated(x, sigmoid(x))
}

/// In the tail the gate is the cubic's exponential, and f32 holds the cubic too coarsely. There it is taken about -8.5.
#[inline(always)]
pub fn gelu_tanh<S: Simd, V: Reals<S>>(x: V) -> V {
    const LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f64 = LINEAR * 0.044715;
    const CENTRE: f64 = -8.5;
    const GATE_AT_CENTRE: f64 = 1.196_993_801e-25;
    if !V::SINGLE {
        return gated(x, sigmoid(x * (x * x).polynomial(&[LINEAR, CUBIC])));
    }
    let usual = x.simd_ge(x.all(-6.5));
    let gap = x.all(-CENTRE).zero_where(usual) - x.abs();
    let bend = gap.mul_add(x.all(CUBIC), x.all(3.0 * CUBIC * CENTRE).zero_where(usual));
    let slope = usual.select(x.all(LINEAR), x.all(LINEAR + 3.0 * CUBIC * CENTRE * CENTRE));
    let small = exp_falling(gap * gap.mul_add(bend, slope));
    let below = usual.select(small + x.all(1.0), x.all(1.0 / GATE_AT_CENTRE));
    gated(x, x.simd_lt(x.all(0.0)).select(small, x.all(1.0)) / below)
}
