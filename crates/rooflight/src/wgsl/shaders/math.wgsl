// The elementwise functions of floats, named as the host's plans name them.
#include "circle.wgsl"
#include "integers.wgsl"
#include "logarithms.wgsl"
#include "normal.wgsl"

fn float_add(a: f32, b: f32) -> f32 {
    return a + b;
}

fn float_subtract(a: f32, b: f32) -> f32 {
    return a - b;
}

fn float_multiply(a: f32, b: f32) -> f32 {
    return a * b;
}

fn float_divide(a: f32, b: f32) -> f32 {
    return quotient(a, b);
}

// Every tie of a rounding to 8 bits is a number of 9. So this finds the nearest of those, and from the exact rest whether
// the quotient is that number, or on which side of it. All is halved, to keep the products in range.
fn float_rescale(a: f32, b: f32) -> f32 {
    let inverse = passing_nan(b, reciprocal(b));
    let near = bitcast<f32>((bitcast<u32>(abs(a) * inverse) + 0x4000u) & 0xffff8000u);
    let rough_rest = pinned(fma(-near, pinned(0.5 * head(b)), 0.5 * abs(a)));
    let rest = fma(-near, pinned(0.5 * (b - head(b))), rough_rest);
    let is_near = abs(rest) <= bitcast<f32>(bitcast<u32>(near) & INFINITY) * pinned(b * 0x1p-25f);
    // Half as far again, so that it cannot round back.
    return with_sign(fma(select(rest, 0.0, is_near), pinned(3.0 * inverse), near), sign_bit(a));
}

// Comparisons go by bits, since hardware may take a subnormal for 0. Both zeros have rank 0.
fn rank(x: f32) -> i32 {
    return select(i32(magnitude(x)), -i32(magnitude(x)), sign_bit(x) != 0u);
}

fn are_ordered(a: f32, b: f32) -> bool {
    return max(magnitude(a), magnitude(b)) <= INFINITY;
}

// It takes one instruction where b is the same for many elements.
fn float_equal(a: f32, b: f32) -> Integer {
    let telling = select(~0u, ~SIGN, magnitude(b) == 0u) ^ params.zero;
    return of_truth((((bitcast<u32>(a) ^ bitcast<u32>(b)) & telling) == 0u) & !is_nan(b));
}

fn float_not_equal(a: f32, b: f32) -> Integer {
    return of_truth(float_equal(a, b).x == 0u);
}

fn float_less(a: f32, b: f32) -> Integer {
    return of_truth(are_ordered(a, b) & (rank(a) < rank(b)));
}

fn float_less_equal(a: f32, b: f32) -> Integer {
    return of_truth(are_ordered(a, b) & (rank(a) <= rank(b)));
}

fn float_maximum(a: f32, b: f32) -> f32 {
    return or_bits(a, bitcast<u32>(b), height(bitcast<u32>(a)) < height(bitcast<u32>(b)));
}

fn float_minimum(a: f32, b: f32) -> f32 {
    return or_bits(a, bitcast<u32>(b), height(bitcast<u32>(a) ^ SIGN) < height(bitcast<u32>(b) ^ SIGN));
}

fn float_negative(x: f32) -> f32 {
    return from_bits(bitcast<u32>(x) ^ SIGN);
}

fn float_abs(x: f32) -> f32 {
    return with_sign(x, 0u);
}

fn float_sign(x: f32) -> f32 {
    return passing_nan(x, from_bits(select(0u, ONE | sign_bit(x), magnitude(x) != 0u)));
}

// `whole`, with the sign that x gives to a zero. From 2^23 on, x is whole already.
fn whole_like(x: f32, whole: f32) -> f32 {
    return or_bits(with_sign(whole, sign_bit(x)), bitcast<u32>(x), magnitude(x) >= bitcast<u32>(0x1p23f));
}

fn float_floor(x: f32) -> f32 {
    return or_bits(whole_like(x, floor(x)), SIGN | ONE, bitcast<u32>(x) - SIGN - 1u < ONE);
}

fn float_ceil(x: f32) -> f32 {
    return float_negative(float_floor(float_negative(x)));
}

fn float_trunc_divide(a: f32, b: f32) -> f32 {
    let ratio = quotient(a, b);
    return whole_like(ratio, trunc(ratio));
}

fn float_floor_divide(a: f32, b: f32) -> f32 {
    let ratio = quotient_and_rest(a, b);
    let whole = float_floor(from_bits(ratio.bits));
    // The quotient may have been rounded up to a whole number.
    let rose = select(ratio.rest, -ratio.rest, ratio.bits >= SIGN) < 0;
    let lower = or_bits(whole, bitcast<u32>(whole - 1.0), rose & is_finite(whole) & (bitcast<u32>(whole) == ratio.bits));
    return or_bits(lower, QUIET_NAN, !is_finite(a) & (magnitude(b) != 0u));
}

// The digits of a are divided by those of b in integers, eight more at each step, so the rest is exact.
fn float_remainder(a: f32, b: f32) -> f32 {
    let above = split(a);
    let below = split(b);
    let gap = above.exponent - below.exponent;
    var digits = select(0u, digits_of(above.mantissa), magnitude(a) != 0u);
    for (var left = gap; left >= 0; left -= 8) {
        digits = (digits << u32(min(left, 8))) % digits_of(below.mantissa);
    }
    let rest = f32(digits) * 0x1p-23f;
    let lack = pinned(float_abs(below.mantissa) - pinned(rest * power_of_two(clamp(gap, -60, 0))));
    let wraps = (digits != 0u) & (sign_bit(a) != sign_bit(b));
    let size = scaled(select(rest, lack, wraps), below.exponent + select(min(gap, 0), 0, wraps));
    let beside_infinity = select(magnitude(a), INFINITY, (magnitude(a) != 0u) & (sign_bit(a) != sign_bit(b)));
    let result = with_sign(or_bits(size, beside_infinity, !is_finite(b)), sign_bit(b));
    return or_bits(result, QUIET_NAN, !is_finite(a) | is_nan(b) | (magnitude(b) == 0u));
}

// Not every driver's `round` takes ties to even, and here the rest is exact.
fn float_round(x: f32) -> f32 {
    let size = bitcast<f32>(min(magnitude(x), bitcast<u32>(0x1p23f)));
    let below = u32(size);
    let rest = bitcast<u32>(size - f32(below));
    return whole_like(x, f32(below + u32(rest + below % 2u > bitcast<u32>(0.5f))));
}

fn float_exp(x: f32) -> f32 {
    return passing_nan(x, exp2(clamp(x, -128.0, 128.0) * LOG2_E));
}

// 1 / sqrt(x) for a positive, finite x, with the exponent halved by hand so that a subnormal is not lost.
fn inverse_root(x: f32) -> Split {
    let parts = split(x);
    return Split(inverseSqrt(parts.mantissa * f32(1 + (parts.exponent & 1))), -(parts.exponent >> 1u));
}

fn float_sqrt(x: f32) -> f32 {
    let parts = split(x);
    let square = pinned(parts.mantissa * f32(1 + (parts.exponent & 1)));
    let inverse = inverseSqrt(square);
    let rough = pinned(square * inverse);
    // One step of Newton's method makes the root of a square exact.
    let root = pinned(fma(fma(-rough, rough, square), 0.5 * inverse, rough)) * power_of_two(parts.exponent >> 1u);
    let unsigned = or_bits(or_bits(root, bitcast<u32>(x), !is_finite(x)), QUIET_NAN, sign_bit(x) != 0u);
    return or_bits(unsigned, bitcast<u32>(x), magnitude(x) == 0u);
}

fn float_rsqrt(x: f32) -> f32 {
    let root = inverse_root(x);
    let ordinary = or_bits(root.mantissa * power_of_two(root.exponent), 0u, !is_finite(x));
    let unsigned = or_bits(ordinary, QUIET_NAN, bitcast<u32>(x) > INFINITY);
    return or_bits(unsigned, bitcast<u32>(x) | INFINITY, magnitude(x) == 0u);
}

fn float_tanh(x: f32) -> f32 {
    let size = size_up_to(x, 10.0);
    let z = size * size;
    let series = size * fma(z, fma(z, fma(z, -17.0 / 315.0, 2.0 / 15.0), -1.0 / 3.0), 1.0);
    let small = exp2(size * (-2.0 * LOG2_E));
    return passing_nan(x, with_sign(select((1.0 - small) / (1.0 + small), series, size < 0.25), sign_bit(x)));
}

// Only e^-|x| is taken, which cannot overflow.
fn decay(x: f32) -> f32 {
    return exp2(size_up_to(x, 128.0) * -LOG2_E);
}

fn float_sigmoid(x: f32) -> f32 {
    let small = decay(x);
    return passing_nan(x, select(1.0, small, sign_bit(x) != 0u) * reciprocal(1.0 + small));
}

fn float_softplus(x: f32) -> f32 {
    return passing_nan(x, or_bits(x, 0u, sign_bit(x) != 0u) + float_log1p(decay(x)));
}

// x times a gate. Far below 0 the gate is 0, and the product must be too, even at minus infinity.
fn gated(x: f32, gate: f32) -> f32 {
    return passing_nan(x, or_bits(x, bitcast<u32>(-256.0f), bitcast<u32>(x) > bitcast<u32>(-256.0f)) * gate);
}

// Near -90 the gate is subnormal although the product is not, so it comes as two factors.
fn float_silu(x: f32) -> f32 {
    let root = decay(0.5 * x);
    let factor = select(1.0, root, sign_bit(x) != 0u);
    return pinned(gated(x, factor)) * pinned(factor * reciprocal(fma(root, root, 1.0)));
}

// In the tail the gate is the cubic's exponential, and f32 holds the cubic too coarsely. There it is taken about -8.5.
fn float_gelu_tanh(x: f32) -> f32 {
    const LINEAR = 1.5957691216057308; // 2 sqrt(2 / pi), since (1 + tanh u) / 2 is sigmoid(2u).
    const CUBIC = LINEAR * 0.044715;
    const CENTRE = -8.5;
    const GATE_AT_CENTRE = 1.196993801e-25;
    const TO_BASE_2 = 1.4426950408889634;
    let negative = sign_bit(x) != 0u;
    let falling = -size_up_to(x, 16.0);
    let in_tail = bitcast<u32>(x) > bitcast<u32>(-6.5f);
    let gap = pinned(falling - select(0.0, CENTRE, in_tail));
    let bend = select(0.0, TO_BASE_2 * 3.0 * CUBIC * CENTRE, in_tail);
    let slope = select(TO_BASE_2 * LINEAR, TO_BASE_2 * (LINEAR + 3.0 * CUBIC * CENTRE * CENTRE), in_tail);
    let small = exp2(gap * fma(gap, fma(gap, TO_BASE_2 * CUBIC, bend), slope));
    return pinned(gated(x, select(1.0, small, negative))) * select(reciprocal(1.0 + small), GATE_AT_CENTRE, in_tail);
}

// For the low exponents that the host leaves to it, with a reciprocal that is right at the ends of the range.
fn float_powi(base: f32, exponent: i32) -> f32 {
    var inverted = base;
    if exponent < 0 {
        inverted = quotient(1.0, base);
    }
    return rl_detail_powu(inverted, select(u32(exponent), 0u - u32(exponent), exponent < 0));
}
