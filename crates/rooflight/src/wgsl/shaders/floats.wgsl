// Floats by their bits. Metal compiles with fast maths, under which the compiler may assume that no value is NaN
// or infinite, and may regroup any sum. These functions keep from it what it would need to know to do so.

const SIGN = 0x80000000u;
const INFINITY = 0x7f800000u;
const QUIET_NAN = 0x7fc00000u;
const ONE = 0x3f800000u;
const LEAST_NORMAL = 0x800000u;
const LOG2_E = 1.442695041f;
const LN_2 = 0.6931471806f;

fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits ^ params.zero);
}

// x, rounded here, and not to be fused or regrouped with what uses it.
fn pinned(x: f32) -> f32 {
    return from_bits(bitcast<u32>(x));
}

// The mask is hidden, or a test of the result could be rewritten as a float comparison, and then dropped.
fn magnitude(x: f32) -> u32 {
    return bitcast<u32>(x) & (~SIGN ^ params.zero);
}

fn sign_bit(x: f32) -> u32 {
    return bitcast<u32>(x) & (SIGN ^ params.zero);
}

fn is_nan(x: f32) -> bool {
    return magnitude(x) > INFINITY;
}

fn is_finite(x: f32) -> bool {
    return magnitude(x) < INFINITY;
}

// A select between floats could be moved into the arithmetic on either side.
fn or_bits(x: f32, bits: u32, instead: bool) -> f32 {
    return bitcast<f32>(select(bitcast<u32>(x), bits ^ params.zero, instead));
}

fn with_sign(x: f32, sign: u32) -> f32 {
    return bitcast<f32>(magnitude(x) | sign);
}

// `y`, unless x is NaN.
fn passing_nan(x: f32, y: f32) -> f32 {
    return or_bits(y, QUIET_NAN, is_nan(x));
}

// |x|, held below `limit` so that nothing made of it overflows.
fn size_up_to(x: f32, limit: f32) -> f32 {
    return bitcast<f32>(min(magnitude(x), bitcast<u32>(limit)));
}

// Orders floats as unsigned integers, from -inf at 0 to +inf at HEIGHT_OF_INFINITY. Every NaN lies above that.
fn height(bits: u32) -> u32 {
    return (bits ^ (u32(i32(bits) >> 31u) | SIGN)) - 0x7fffffu;
}

fn bits_at_height(height: u32) -> u32 {
    let flipped = height + 0x7fffffu;
    return flipped ^ (u32(i32(~flipped) >> 31u) | SIGN);
}

const HEIGHT_OF_ZERO = SIGN - 0x7fffffu;
const HEIGHT_OF_INFINITY = HEIGHT_OF_ZERO + INFINITY;

// For an exponent from -126 to 127.
fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>(u32(exponent + 127) << 23u);
}

// x * 2^exponent, for an x near 1 and any exponent.
fn scaled(x: f32, exponent: i32) -> f32 {
    let within = clamp(exponent, -200, 200);
    return pinned(x * power_of_two(within >> 1u)) * power_of_two(within - (within >> 1u));
}

struct Split {
    // From 1 to 2 in size, unless it is 0, infinite or NaN.
    mantissa: f32,
    exponent: i32,
}

fn split(x: f32) -> Split {
    let size = magnitude(x);
    let lift = max(countLeadingZeros(size), 8u) - 8u;
    let mantissa = ((size << lift) & 0x7fffffu) | ONE | sign_bit(x);
    let ordinary = size - 1u < INFINITY - 1u;
    let exponent = i32(max(size >> 23u, 1u)) - 127 - i32(lift);
    return Split(or_bits(x, mantissa, ordinary), select(0, exponent, ordinary));
}

// The 24 bits of a normal number's significand.
fn digits_of(x: f32) -> u32 {
    return (magnitude(x) % LEAST_NORMAL) | LEAST_NORMAL;
}

// For an x far from both ends of the range. Pinned, or the steps that refine it could take in a tiny factor too.
fn reciprocal(x: f32) -> f32 {
    return pinned(1.0 / x);
}

struct Quotient {
    bits: u32,
    // Above 0 if rounding made it smaller in size, and below 0 if larger.
    rest: i32,
}

// Of the bits of two positive, normal floats, times 2^exponent, and rounded to nearest even. WGSL promises neither such
// a division nor a fused `fma`, so floats only estimate the digits, and the remainder in integers settles them.
fn positive_quotient(a: u32, b: u32, exponent: i32) -> Quotient {
    let below = (b % LEAST_NORMAL) | LEAST_NORMAL;
    let above = ((a % LEAST_NORMAL) | LEAST_NORMAL) << u32(a % LEAST_NORMAL < b % LEAST_NORMAL);
    let field = (i32(a - b) >> 23u) + exponent + 126;
    // A subnormal has fewer digits. The remainder has two more, to tell a half of the least one from a quarter.
    let digits = 23 + clamp(field, -25, 0);
    let inverse = reciprocal(f32(below));
    let rough = u32(f32(above) * inverse * power_of_two(digits));
    let rough_rest = i32((above << u32(digits + 2)) - 4u * below * rough);
    let step = i32(floor(f32(rough_rest) * (0.25 * inverse)));
    let whole = rough + u32(step);
    let rest = rough_rest - i32(4u * below) * step;
    let up = rest + i32(whole & 1u) > i32(2u * below);
    return Quotient(min((u32(clamp(field, 0, 254)) << 23u) + whole + u32(up), INFINITY), select(rest, rest - i32(4u * below), up));
}

// IEEE's, of any a and b.
fn quotient_and_rest(a: f32, b: f32) -> Quotient {
    var sizes = vec2u(magnitude(a), magnitude(b));
    let is_rare = max(sizes.x - LEAST_NORMAL, sizes.y - LEAST_NORMAL) >= INFINITY - LEAST_NORMAL;
    var exponent = 0;
    if is_rare {
        sizes = vec2u(magnitude(split(a).mantissa), magnitude(split(b).mantissa));
        exponent = split(a).exponent - split(b).exponent;
    }
    var result = positive_quotient(sizes.x, sizes.y, exponent);
    if is_rare {
        let vanishes = (sizes.x == 0u) | (sizes.y == INFINITY);
        let overflows = (sizes.x == INFINITY) | (sizes.y == 0u);
        let is_undefined = (vanishes & overflows) | (max(sizes.x, sizes.y) > INFINITY);
        result.bits = select(select(select(result.bits, 0u, vanishes), INFINITY, overflows), QUIET_NAN, is_undefined);
        result.rest = select(result.rest, i32(sizes.x), vanishes);
    }
    return Quotient(result.bits | (sign_bit(a) ^ sign_bit(b)), result.rest);
}

// As positive_quotient, in half the steps, where the result is normal too. It is then never a tie.
fn moderate_quotient(a: u32, b: u32) -> u32 {
    // The last bit of an f32 this large is worth 1, so an addition rounds to a whole number.
    const WHOLE = 12582912.0f;
    let below = (b % LEAST_NORMAL) | LEAST_NORMAL;
    let above = ((a % LEAST_NORMAL) | LEAST_NORMAL) << u32(a % LEAST_NORMAL < b % LEAST_NORMAL);
    let inverse = reciprocal(f32(below));
    let rough = bitcast<u32>(f32(above) * inverse) - (ONE - LEAST_NORMAL);
    let past_half = i32((above << 24u) - below * (2u * rough + 1u));
    let step = bitcast<i32>(f32(past_half) * (0.5 * inverse) + WHOLE) - bitcast<i32>(WHOLE);
    let up = past_half > i32(2u * below) * step;
    return ((a - b) & (SIGN | INFINITY)) + (ONE - LEAST_NORMAL) + rough + u32(step) + u32(up);
}

fn quotient(a: f32, b: f32) -> f32 {
    // From 2^-62 to 2^63.
    const LEAST = 65u * LEAST_NORMAL;
    const SPAN = 125u * LEAST_NORMAL;
    let is_zero = magnitude(a) == 0u;
    let sizes = vec2u(select(magnitude(a), ONE, is_zero), magnitude(b));
    var bits = select(moderate_quotient(sizes.x, sizes.y), 0u, is_zero) | (sign_bit(a) ^ sign_bit(b));
    if max(sizes.x - LEAST, sizes.y - LEAST) >= SPAN {
        bits = quotient_and_rest(a, b).bits;
    }
    return from_bits(bits);
}

// Of the low half of a word. WGSL lets unpack2x16float flush subnormals, which casts and comparisons must keep, so
// those go in the last bits of 1/2 instead.
fn from_f16(word: u32) -> f32 {
    let subnormal = bitcast<f32>(bitcast<u32>(0.5f) | (word & 0x3ffu)) - 0.5;
    return or_bits(unpack2x16float(word).x, bitcast<u32>(subnormal) | ((word & 0x8000u) << 16u), (word & 0x7c00u) == 0u);
}

// WGSL leaves the rounding of pack2x16float open, and some hardware truncates.
fn rounded_to_half(bits: u32, dtype: Type) -> u32 {
    let size = magnitude(bitcast<f32>(bits));
    if dtype.digits == BF16.digits {
        return rl_to_bf16(bits ^ params.zero);
    }
    let normal = min((size - (112u << 23u) + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    // The last bit of an f32 near 1/2 is worth that of a subnormal f16, so the addition does the rounding.
    let subnormal = bitcast<u32>(bitcast<f32>(size) + 0.5) & 0x7ffu;
    let rounded = select(select(normal, subnormal, size < (113u << 23u)), 0x7e00u, size > INFINITY);
    return rounded | ((bits >> 16u) & 0x8000u);
}
