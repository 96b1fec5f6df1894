//! The error function, and the normal distribution.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use fearless_simd::prelude::*;

use crate::DType::{self, F32};
use crate::cpu::map::strip::{StripKernel, vector, with_real};
use crate::cpu::simd::math::{Reals, exp_falling, expm1_falling, log};
use crate::cpu::simd::{vectorize, vectorize_widely, with_format};
use crate::plan::UnaryOp;

/// `ln(erfc(a)) / a` for `a` up to `ERF_FIT_END`, which gives erf to 1e-7.
const ERFC_SINGLE: [f64; 8] = [
    -FRAC_2_SQRT_PI,
    -0.63661397,
    -0.102841854,
    0.019428166,
    -0.00039260977,
    -0.0010908275,
    0.00031509408,
    -3.0501133e-5,
];
const ERF_FIT_END: f64 = 4.0;
/// `erf(x) / x - 1` in `x^2`, for `|x| <= 1`, to 2e-19.
const ERF_DOUBLE: [f64; 13] = [
    0.1283791670955126,
    -0.3761263890318375,
    0.11283791670954856,
    -0.02686617064507256,
    0.005223977624778268,
    -0.0008548326978621825,
    0.00012055331033352283,
    -1.4925593438166402e-5,
    1.6460971934407723e-6,
    -1.6350017825247451e-7,
    1.4657841291746905e-8,
    -1.136555410306568e-9,
    5.945126834188736e-11,
];

/// The ratio of `above` to `below` is `e^(a^2 / 2)` times the chance that a normal passes `a`, until the chance rounds
/// to 0. That is before the `end`.
struct Tail {
    above: &'static [f64],
    below: &'static [f64],
    end: f64,
}

/// To 5e-7.
const TAIL_SINGLE: Tail = Tail {
    above: &[0.5, 0.36184657, 0.11941694, 0.017003013],
    below: &[1.0, 1.5215642, 0.9529951, 0.2991342, 0.042625092],
    end: 16.0,
};
/// To 9e-17.
const TAIL_DOUBLE: Tail = Tail {
    above: &[
        0.5,
        0.7745916920432296,
        0.5936302340348925,
        0.28903079437035273,
        0.09756169613430248,
        0.023579643771750994,
        0.004080051957709597,
        0.0004890482746159804,
        3.712648525199126e-5,
        1.3798142596252955e-6,
    ],
    below: &[
        1.0,
        2.347067944889318,
        2.559949744452539,
        1.7130335140901343,
        0.7811812718904864,
        0.25459194321637113,
        0.06032434708424065,
        0.010320235885501959,
        0.001229320914450804,
        9.306229766814683e-5,
        3.458681436926272e-6,
    ],
    end: 40.0,
};

/// Ratios for the normal's quantile at p. The middle one is in `3/16 - q^2`, where `q = p - 1/2`, and is the quantile
/// over q. The outer one is in `sqrt(-ln(p)) - 3/2`, and is its size.
struct Quantile {
    middle: [&'static [f64]; 2],
    outer: [&'static [f64]; 2],
}

/// The largest `|q|` of the middle.
const QUANTILE_MIDDLE_END: f64 = 0.425;
/// To 5e-8.
const QUANTILE_SINGLE: Quantile = Quantile {
    middle: [&[3.46089, 54.78596, 179.4507, 67.08926], &[1.0, 19.099779, 87.84003, 76.26485]],
    outer: [
        &[1.2513732, 3.0276502, 2.0333984, 0.4801953, 0.03241332],
        &[1.0, 1.0336676, 0.30558556, 0.022914808],
    ],
};
/// To 2e-16.
const QUANTILE_DOUBLE: Quantile = Quantile {
    middle: [
        &[
            3.460893689505203,
            145.85170846543664,
            2298.8675204822457,
            16890.20734767464,
            58947.56794610942,
            88999.44276776497,
            44984.15703971456,
            3387.7109607757784,
        ],
        &[
            1.0,
            45.412850084236,
            786.2471642885718,
            6525.249636052074,
            26862.28772582835,
            51503.87209912743,
            38461.03354155755,
            7057.360554659771,
        ],
    ],
    outer: [
        &[
            1.2513729290571363,
            4.534622419744956,
            6.301569084165145,
            4.547983423971287,
            1.9045941434205587,
            0.48168629953830394,
            0.07310066187990948,
            0.006326524715578661,
            0.0002823708601962476,
            5.468428840798962e-6,
            3.195550674786137e-8,
        ],
        &[
            1.0,
            2.237919175113975,
            2.047544254298541,
            0.9957537748672917,
            0.279660149881615,
            0.04584524644764347,
            0.004193355475617051,
            0.00019399904161600173,
            3.832904640253243e-6,
            2.2595911375897053e-8,
        ],
    ],
};

pub unsafe fn unary(op: UnaryOp, dtype: DType) -> Option<StripKernel> {
    Some(match (op, dtype) {
        (UnaryOp::Erf, F32) => vector!(f32, |x| erf(x)),
        (UnaryOp::Erf, _) => vector!(f64, |x| erf_double(x)),
        (UnaryOp::Erfc, _) => with_real!(dtype, vector!(T, |x| upper_tail(x, SQRT_2, 1.0) * 2.0)),
        (UnaryOp::Ndtr, _) => with_real!(dtype, vector!(T, |x| upper_tail(-x, 1.0, 0.5))),
        (UnaryOp::Gelu, F32) => vector!(f32, |x| gelu(x)),
        (UnaryOp::Gelu, _) => vector!(f64, |x| gelu_double(x)),
        (UnaryOp::Ndtri, _) => with_real!(dtype, vector!(T, |p| ndtri(p))),
        _ => return None,
    })
}

/// Past the fit, where erf is 1, the logarithm of erfc only keeps falling.
#[inline(always)]
fn erf<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> V {
    let size = x.abs();
    expm1_falling(size * size.min(x.all(ERF_FIT_END)).polynomial(&ERFC_SINGLE)).copysign(x)
}

#[inline(always)]
fn erf_double<S: Simd, V: SimdFloat<S, Element = f64>>(x: V) -> V {
    let (near, is_far) = (x.mul_add((x * x).polynomial(&ERF_DOUBLE), x), x.abs().simd_gt(1.0));
    if !is_far.any_true() {
        return near;
    }
    // From 6 on it rounds to 1, and a subnormal tail would only be slow.
    is_far.select(upper_tail(x.abs().min(x.all(6.0)), SQRT_2, 1.0).mul_add(-2.0, 1.0).copysign(x), near)
}

/// What it lacks of `max(x, 0)` is a product, so nothing cancels in the tail.
#[inline(always)]
pub fn gelu<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> V {
    let size = x.abs().min(x.all(TAIL_SINGLE.end));
    let ratio = size * size.polynomial(TAIL_SINGLE.above) / size.polynomial(TAIL_SINGLE.below);
    ratio.mul_add(-exp_falling(size * size * -0.5), x.zero_where(x.simd_lt(0.0)))
}

#[inline(always)]
fn gelu_double<S: Simd, V: SimdFloat<S, Element = f64>>(x: V) -> V {
    x.zero_where(x.simd_eq(f64::NEG_INFINITY)) * upper_tail(-x, 1.0, 0.5)
}

/// The chance that a normal passes `scale * x`, where `rate` is `scale^2 / 2` and a power of two.
#[inline(always)]
fn upper_tail<S: Simd, V: Reals<S>>(x: V, scale: f64, rate: f64) -> V {
    let Tail { above, below, end } = if V::SINGLE { TAIL_SINGLE } else { TAIL_DOUBLE };
    let size = x.abs().simd_gt(x.all(end)).select(x.all(end), x.abs());
    let deviations = size * x.all(scale);
    let ratio = deviations.polynomial(above) / deviations.polynomial(below);
    // The exponential magnifies what the square rounds away. The square of the first half of the digits is exact, and
    // finds it.
    let dropped = if V::SINGLE { 12 } else { 27 };
    let (square, head) = (size * size, V::from_bits(size.to_bits() >> dropped << dropped));
    let lost = (size - head).mul_add(size + head, head.mul_sub(head, square));
    let tail = (lost * x.all(-rate)).mul_add(ratio, ratio) * exp_falling(square * x.all(-rate));
    x.simd_lt(x.all(0.0)).select(x.all(1.0) - tail, tail)
}

#[inline(always)]
pub fn ndtri<S: Simd, V: Reals<S>>(p: V) -> V {
    let Quantile { middle, outer } = if V::SINGLE { QUANTILE_SINGLE } else { QUANTILE_DOUBLE };
    let q = p - p.all(0.5);
    let tail = q.simd_gt(p.all(0.0)).select(p.all(1.0) - p, p);
    let (near, far) = (q.mul_add(-q, p.all(0.1875)), (-log(tail)).sqrt() - p.all(1.5));
    let is_middle = q.abs().simd_le(p.all(QUANTILE_MIDDLE_END));
    let above = is_middle.select(q * near.polynomial(middle[0]), far.polynomial(outer[0]));
    let below = is_middle.select(near.polynomial(middle[1]), far.polynomial(outer[1]));
    tail.simd_eq(p.all(0.0)).select(p.all(f64::INFINITY), above / below).copysign(q)
}
