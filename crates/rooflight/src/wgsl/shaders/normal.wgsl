// The error function, and the normal distribution. cpu/map/functions/normal.rs describes the fits that it shares.
#include "logarithms.wgsl"

// 1 - erf(x) for x >= 0, within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
fn erf_complement(x: f32) -> f32 {
    let t = 1.0 / fma(x, 0.3275911, 1.0);
    let series = fma(t, fma(t, fma(t, fma(t, 1.061405429, -1.453152027), 1.421413741), -0.284496736), 0.254829592);
    return t * series * exp2(x * x * -LOG2_E);
}

fn float_erf(x: f32) -> f32 {
    let size = size_up_to(x, 10.0);
    let z = size * size;
    let series = size * fma(z, fma(z, fma(z, -0.026866171, 0.112837917), -0.376126389), 1.128379167);
    return passing_nan(x, with_sign(select(1.0 - erf_complement(size), series, size < 0.25), sign_bit(x)));
}

// e^(a^2 / 2) times the chance that a normal passes a.
fn tail_ratio(a: f32) -> f32 {
    let above = fma(a, fma(a, fma(a, 0.017003013, 0.11941694), 0.36184657), 0.5);
    let below = fma(a, fma(a, fma(a, fma(a, 0.042625092, 0.2991342), 0.9529951), 1.5215642), 1.0);
    return pinned(above * reciprocal(below));
}

// `whole` times the chance that a normal passes scale * x, where rate is scale^2 / 2 and a power of two.
fn upper_tail(x: f32, whole: f32, scale: f32, rate: f32) -> f32 {
    let a = size_up_to(x, 16.0);
    // The exponential would magnify the rounding of a's square, so that comes in two parts.
    let bell = exponential(pinned(-rate * head(a) * head(a)), -rate * pinned(a - head(a)) * (a + head(a)));
    let ratio = whole * tail_ratio(a * scale);
    let tail = pinned(scaled(pinned(fma(bell.rise, ratio, ratio)), bell.exponent));
    return passing_nan(x, select(tail, whole - tail, sign_bit(x) != 0u));
}

fn float_erfc(x: f32) -> f32 {
    return upper_tail(x, 2.0, 1.41421356, 1.0);
}

fn float_ndtr(x: f32) -> f32 {
    return upper_tail(from_bits(bitcast<u32>(x) ^ SIGN), 1.0, 1.0, 0.5);
}

fn float_ndtri(p: f32) -> f32 {
    let within = size_up_to(p, 1.0);
    let q = pinned(within - 0.5);
    let tail = or_bits(within, bitcast<u32>(1.0 - within), sign_bit(q) == 0u);
    let near = pinned(fma(-q, q, 0.1875));
    let far = pinned(sqrt(-float_log(or_bits(tail, 1u, magnitude(tail) == 0u))) - 1.5);
    let middle = vec2f(
        q * fma(near, fma(near, fma(near, 67.08926, 179.4507), 54.78596), 3.46089),
        fma(near, fma(near, fma(near, 76.26485, 87.84003), 19.099779), 1.0),
    );
    let outer = vec2f(
        fma(far, fma(far, fma(far, fma(far, 0.03241332, 0.4801953), 2.0333984), 3.0276502), 1.2513732),
        fma(far, fma(far, fma(far, 0.022914808, 0.30558556), 1.0336676), 1.0),
    );
    let ratio = select(outer, middle, abs(q) <= 0.425);
    let quantile = with_sign(or_bits(ratio.x / ratio.y, INFINITY, magnitude(tail) == 0u), sign_bit(q));
    return or_bits(quantile, QUIET_NAN, (bitcast<u32>(p) > ONE) & (magnitude(p) != 0u));
}

// What it lacks of max(x, 0) is a product, so nothing cancels in the tail.
fn float_gelu(x: f32) -> f32 {
    let a = size_up_to(x, 16.0);
    let ratio = tail_ratio(a);
    let bell = exp2(a * a * (-0.5 * LOG2_E));
    // Above 0 it is taken off the gate: beside a tiny x it could be flushed, and all of x would stay.
    let rising = x * pinned(fma(-ratio, bell, 1.0));
    return passing_nan(x, or_bits(rising, bitcast<u32>(pinned(-a * ratio) * bell), sign_bit(x) != 0u));
}
