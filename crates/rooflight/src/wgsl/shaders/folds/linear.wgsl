// The steps h = a * h + b, which do not commute. Any number of them is again such a step.
//
// The state is their gain, the product of the factors, and in z the h that they leave from a start of 0. The gain has its
// exponent apart, in y, since it may leave the range where h does not. Its mantissa is a head of 12 bits in x and the rest
// in w: under a constant factor every batch rounds alike, and one float would drift in proportion to the steps.
//
// Past an infinity that form would add infinities of either sign, where a serial loop has only one. So steps that ESCAPE
// the range keep the form that they had by then, whose sign is all that matters, and note the infinite terms.
#include "logarithms.wgsl"

const FOLD_WORDS = 4u;

// These lie below the exponent.
const FOLD_ADDS_HIGHEST = 1u;
const FOLD_ADDS_LOWEST = 2u;
const FOLD_UNDEFINED = 3u;
const FOLD_ESCAPE = 4u;
const FOLD_FLAGS = 7u;
const FOLD_FLAG_BITS = 3u;
const FOLD_LIMIT = 1i << 29u;

fn fold_identity() -> State {
    return State(ONE, 0u, 0u, 0u);
}

fn fold_mantissa_of(steps: State) -> vec2f {
    return vec2f(as_float(steps), bitcast<f32>(steps.w));
}

fn fold_parts_of(x: f32) -> vec2f {
    return vec2f(head(x), x - head(x));
}

// A head times a head, exactly.
fn fold_product_of_heads(a: f32, b: f32) -> vec2f {
    let high = head(a * b);
    return vec2f(high, pinned(fma(a, b, -high)));
}

// `whole` is b as one float.
fn fold_product(a: vec2f, b: vec2f, whole: f32) -> vec2f {
    let heads = fold_product_of_heads(a.x, b.x);
    return vec2f(heads.x, fma(a.y, whole, pinned(fma(a.x, b.y, heads.y))));
}

// With the gain `parts` * 2^exponent. The parts add up to less than 2^127.
fn fold_steps(parts: vec2f, exponent: i32, h: f32) -> State {
    let rest = pinned(parts.y);
    let size = bitcast<u32>(parts.x + rest) & (INFINITY ^ params.zero);
    let shift = select(0u, size - ONE, size - LEAST_NORMAL < INFINITY - LEAST_NORMAL);
    let mantissa = bitcast<vec2u>(vec2f(parts.x, rest) * bitcast<f32>(ONE - shift));
    return State(mantissa.x, u32(exponent + (i32(shift) >> 23u)) << FOLD_FLAG_BITS, bitcast<u32>(h), mantissa.y);
}

// Of a term and its factor, which need not be finite.
fn fold_single(value: Value) -> State {
    let a = bitcast<f32>(value.y);
    let b = as_float(value);
    let factor = split(or_bits(a, ONE | sign_bit(a), !is_finite(a)));
    var steps = fold_steps(fold_parts_of(factor.mantissa), factor.exponent, or_bits(b, 0u, !is_finite(a)));
    steps.y |= select(FOLD_ESCAPE, 0u, is_finite(a) & is_finite(b));
    steps.y |= select(select(FOLD_ADDS_HIGHEST, FOLD_ADDS_LOWEST, sign_bit(b) != 0u), 0u, is_finite(b));
    steps.y |= select(0u, FOLD_UNDEFINED, is_nan(a) | is_nan(b));
    return steps;
}

// With the mantissa as one float, which will do for steps that are no part of a longer total.
fn fold_rounded(steps: State) -> State {
    return State(bitcast<u32>(pinned(as_float(steps) + bitcast<f32>(steps.w))), steps.yz, 0u);
}

// x * mantissa * 2^exponent + term. The gain is applied in three parts, all to the same side of 1, so that only a result
// out of range leaves the range. They are powers of two after the first, so it makes no difference whether the last is fused.
fn fold_gained(x: f32, mantissa: f32, exponent: i32, term: f32) -> f32 {
    let within = clamp(exponent, -360, 360);
    let third = (21 * within + 42) >> 6u;
    let rest = pinned(mantissa * power_of_two(within - 2 * third));
    return fma(pinned(pinned(x * rest) * power_of_two(third)), power_of_two(third), term);
}

fn fold_exponent_of(steps: State) -> i32 {
    return i32(steps.y) >> FOLD_FLAG_BITS;
}

fn fold_moved(h: f32, rounded: State) -> f32 {
    let moved = fold_gained(h, as_float(rounded), fold_exponent_of(rounded), bitcast<f32>(rounded.z));
    // The identity leaves even the sign of a zero alone.
    return or_bits(moved, rounded.z, magnitude(h) == 0u);
}

// Steps that have escaped, and then others.
fn fold_continued(escaped: State, rounded: State) -> State {
    let turn = sign_bit(as_float(rounded));
    let swap = ((escaped.y ^ (escaped.y >> 1u)) & (turn >> 31u)) * FOLD_UNDEFINED;
    let flags = select(rounded.y & FOLD_FLAGS, FOLD_UNDEFINED, magnitude(as_float(rounded)) == 0u);
    return State(escaped.x ^ turn, (escaped.y ^ swap) | flags, escaped.z ^ turn, escaped.w ^ turn);
}

// For `both`, whose h has overflowed. Without the later exponent the form has the same sign.
fn fold_shrunk(earlier: State, rounded: State, both: State) -> State {
    let h = fold_gained(bitcast<f32>(rounded.z), 1.0, -fold_exponent_of(rounded), pinned(bitcast<f32>(earlier.z) * as_float(rounded)));
    return State(both.x, (both.y - (rounded.y & ~FOLD_FLAGS)) | FOLD_ESCAPE, bitcast<u32>(h), both.w);
}

// With the product of their mantissas in `parts`.
fn fold_joined(earlier: State, rounded: State, parts: vec2f) -> State {
    let carries = abs(parts.x + parts.y) >= 2.0;
    let mantissa = bitcast<vec2u>(parts * select(1.0, 0.5, carries));
    let sum = clamp(i32(earlier.y + rounded.y + (u32(carries) << FOLD_FLAG_BITS)), -FOLD_LIMIT, FOLD_LIMIT);
    let h = fold_moved(bitcast<f32>(earlier.z), rounded);
    var both = State(mantissa.x, (u32(sum) & ~FOLD_FLAGS) | (rounded.y & FOLD_FLAGS), bitcast<u32>(h), mantissa.y);
    let has_escaped = (earlier.y & FOLD_ESCAPE) != 0u;
    if has_escaped | !is_finite(h) {
        both = select(fold_shrunk(earlier, rounded, both), fold_continued(earlier, rounded), has_escaped);
    }
    return both;
}

fn fold_combine(earlier: State, later: State) -> State {
    let rounded = fold_rounded(later);
    let parts = fold_product(fold_mantissa_of(earlier), fold_mantissa_of(later), as_float(rounded));
    return fold_joined(earlier, rounded, vec2f(parts.x, pinned(parts.y)));
}

fn fold_combine_rounded(earlier: State, rounded: State) -> State {
    let product = pinned(as_float(fold_rounded(earlier)) * as_float(rounded));
    return State(fold_joined(earlier, rounded, vec2f(product, 0.0)).xyz, 0u);
}

fn fold_state_from(initial: f32, rounded: State) -> f32 {
    let state = fold_moved(initial, rounded);
    let opposite = select(FOLD_ADDS_LOWEST, FOLD_ADDS_HIGHEST, sign_bit(state) != 0u);
    let is_undefined = (magnitude(state) - 1u >= INFINITY) | ((rounded.y & opposite) != 0u);
    return or_bits(state, select(INFINITY | sign_bit(state), QUIET_NAN, is_undefined), (rounded.y & FOLD_ESCAPE) != 0u);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    return of_float(fold_state_from(0.0, fold_rounded(state)));
}
