// Logarithms, exponentials and powers. WGSL promises its own only an absolute error, which near 1 leaves no digits.

// atanh(s) / s - 1, for |s| < 0.18. The logarithm of (1 + s) / (1 - s) is twice atanh(s).
fn atanh_tail(s: f32) -> f32 {
    let z = s * s;
    return z * fma(z, fma(z, fma(z, 1.0 / 9.0, 1.0 / 7.0), 1.0 / 5.0), 1.0 / 3.0);
}

// As `split`, with the mantissa of a positive number within a factor of sqrt(2) of 1.
fn split_about_one(x: f32) -> Split {
    let parts = split(x);
    let above = parts.mantissa > 1.41421356;
    return Split(pinned(parts.mantissa * select(1.0, 0.5, above)), parts.exponent + i32(above));
}

// The logarithm to the base in which 2 has `of_two`, and e has `of_e`.
fn logarithm_in(x: f32, of_two: f32, of_e: f32) -> f32 {
    let parts = split_about_one(x);
    let twice = 2.0 * (parts.mantissa - 1.0) / (parts.mantissa + 1.0);
    let ordinary = fma(f32(parts.exponent), of_two, of_e * fma(twice, atanh_tail(0.5 * twice), twice));
    let unsigned = or_bits(or_bits(ordinary, bitcast<u32>(x), !is_finite(x)), QUIET_NAN, sign_bit(x) != 0u);
    return or_bits(unsigned, SIGN | INFINITY, magnitude(x) == 0u);
}

fn float_log(x: f32) -> f32 {
    return logarithm_in(x, LN_2, 1.0);
}

fn float_log2(x: f32) -> f32 {
    return logarithm_in(x, 1.0, LOG2_E);
}

fn float_log1p(x: f32) -> f32 {
    let twice = x * reciprocal(fma(x, 0.5, 1.0));
    let near_zero = fma(twice, atanh_tail(0.5 * twice), twice);
    return or_bits(float_log(1.0 + x), bitcast<u32>(near_zero), magnitude(x) < bitcast<u32>(0.25f));
}

// e^r - 1, for |r| up to ln(2) / 2.
fn short_rise(r: f32) -> f32 {
    let later = fma(r, fma(r, fma(r, 1.0 / 720.0, 1.0 / 120.0), 1.0 / 24.0), 1.0 / 6.0);
    return pinned(r * fma(r, fma(r, later, 0.5), 1.0));
}

// (1 + rise) * 2^exponent.
struct Exponential {
    rise: f32,
    exponent: i32,
}

// e^(high + low), where low is below 1 in size. The first part of ln(2) is short enough for its product to be exact.
fn exponential(high: f32, low: f32) -> Exponential {
    let whole = round((high + low) * LOG2_E);
    let rest = pinned(fma(whole, -0.693359375, high));
    return Exponential(short_rise(pinned(rest + pinned(fma(whole, 2.12194440e-4, low)))), i32(whole));
}

fn float_exp2(x: f32) -> f32 {
    let within = with_sign(size_up_to(x, 200.0), sign_bit(x));
    let whole = round(within);
    return passing_nan(x, scaled(pinned(1.0 + short_rise(pinned(within - whole) * LN_2)), i32(whole)));
}

// It is halved on the way, since near the end of the range the power of two alone would overflow.
fn float_expm1(x: f32) -> f32 {
    let parts = exponential(with_sign(size_up_to(x, select(89.0, 32.0, sign_bit(x) != 0u)), sign_bit(x)), 0.0);
    let factor = power_of_two(parts.exponent - 1);
    let ordinary = 2.0 * pinned(fma(parts.rise, factor, pinned(factor - 0.5)));
    return or_bits(ordinary, bitcast<u32>(x), is_nan(x) | (magnitude(x) < bitcast<u32>(0x1p-30f)));
}

// The first 12 bits. A product of two such is exact, whether or not the hardware fuses it with a sum.
fn head(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u);
}

// log2(x) as a head and the rest, good to 2^-28 together: an exponent of 128 magnifies every error as much.
fn long_log2(x: f32) -> vec2f {
    const FACTOR = 2.885390082f; // 2 / ln 2
    const FACTOR_HEAD = 2.884765625f;
    const FACTOR_REST = 6.244567779e-4f;
    let parts = split_about_one(x);
    let above = pinned(parts.mantissa - 1.0);
    let below = pinned(parts.mantissa + 1.0);
    let s = above / below;
    let below_rest = pinned(parts.mantissa - pinned(head(below) - 1.0));
    let s_rest = fma(-head(s), below_rest, pinned(fma(-head(s), head(below), above))) / below;

    let whole = f32(parts.exponent);
    let high = pinned(FACTOR_HEAD * head(s));
    let low = pinned(fma(FACTOR_REST, head(s), FACTOR * fma(s, atanh_tail(s), s_rest)));
    let first = head(whole + (high + low));
    return vec2f(first, pinned(pinned(whole - first) + high) + low);
}

// For a positive, finite base and a finite exponent.
fn ordinary_power(base: f32, exponent: f32) -> f32 {
    let logarithm = long_log2(base);
    // Beyond this, any base but 1 leaves the range.
    let y = clamp(exponent, -0x1p32f, 0x1p32f);
    let high = pinned(head(y) * logarithm.x);
    let low = pinned(fma(pinned(y - head(y)), logarithm.x, y * logarithm.y));
    let whole = round(clamp(high + low, -200.0, 200.0));
    return scaled(exp2(clamp(pinned(high - whole) + low, -1.0, 1.0)), i32(whole));
}

// With C's special cases.
fn float_pow(base: f32, exponent: f32) -> f32 {
    let size = magnitude(base);
    let negative = sign_bit(base) != 0u;
    let is_whole = magnitude(trunc(exponent)) == magnitude(exponent);
    let is_odd = is_whole & (magnitude(trunc(0.5 * exponent)) != magnitude(0.5 * exponent));

    var bits = bitcast<u32>(ordinary_power(bitcast<f32>(size), exponent));
    let at_limit = (size == 0u) | (size == INFINITY) | !is_finite(exponent);
    bits = select(bits, select(0u, INFINITY, (size > ONE) == (sign_bit(exponent) == 0u)), at_limit);
    bits = select(bits, ONE, size == ONE) | select(0u, SIGN, negative & is_odd);
    bits = select(bits, QUIET_NAN, (negative & !is_whole & !at_limit) | is_nan(base) | is_nan(exponent));
    return from_bits(select(bits, ONE, (magnitude(exponent) == 0u) | (bitcast<u32>(base) == ONE)));
}
