// The steps h = a * h + b, which do not commute. Any number of them is again such a step.
//
// The state is their gain, the product of the factors, and in z the h that they leave from a start of 0. The gain has its
// exponent apart, in y, since it may leave the range where h does not. Its mantissa is a head of 12 bits in x and the rest
// in w: under a constant factor every batch rounds alike, and one float would drift in proportion to the steps.
// The head alone says whether the gain is finite.
#include "folds/product.wgsl" as rough
#include "logarithms.wgsl"

const FOLD_WORDS = 4u;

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
    return State(mantissa.x, u32(exponent + (i32(shift) >> 23u)), bitcast<u32>(h), mantissa.y);
}

// Of a term and its factor.
fn fold_single(value: Value) -> State {
    let factor = split(bitcast<f32>(value.y));
    return fold_steps(fold_parts_of(factor.mantissa), factor.exponent, as_float(value));
}

// With the mantissa as one float, which will do for steps that are no part of a longer total.
fn fold_rounded(steps: State) -> State {
    let whole = or_bits(as_float(steps) + bitcast<f32>(steps.w), steps.x, !is_finite(as_float(steps)));
    return State(bitcast<u32>(whole), steps.yz, 0u);
}

// The gain is applied in three parts, all to the same side of 1, so that only a result out of range leaves the range.
// They are powers of two after the first, so it makes no difference whether the last is fused with the sum.
fn fold_moved(h: f32, rounded: State) -> f32 {
    let exponent = clamp(i32(rounded.y), -360, 360);
    let third = (21 * exponent + 42) >> 6u;
    let rest = pinned(as_float(rounded) * power_of_two(exponent - 2 * third));
    let moved = fma(pinned(pinned(h * rest) * power_of_two(third)), power_of_two(third), bitcast<f32>(rounded.z));
    // A zero may stand for no steps at all, which an infinite factor must not turn into NaN.
    return or_bits(moved, rounded.z, magnitude(h) == 0u);
}

fn fold_combine(earlier: State, later: State) -> State {
    let rounded = fold_rounded(later);
    var parts = fold_product(fold_mantissa_of(earlier), fold_mantissa_of(later), as_float(rounded));
    parts.y = pinned(parts.y);
    let carries = abs(parts.x + parts.y) >= 2.0;
    let mantissa = bitcast<vec2u>(parts * select(1.0, 0.5, carries));
    let exponent = clamp(i32(earlier.y + later.y + u32(carries)), -ROUGH_EXPONENT_LIMIT, ROUGH_EXPONENT_LIMIT);
    return State(mantissa.x, u32(exponent), bitcast<u32>(fold_moved(bitcast<f32>(earlier.z), rounded)), mantissa.y);
}

fn fold_combine_rounded(earlier: State, rounded: State) -> State {
    let h = fold_moved(bitcast<f32>(earlier.z), rounded);
    return State(rough_combine(fold_rounded(earlier), rounded).xy, bitcast<u32>(h), 0u);
}

// After a factor that is not finite no state is, even if the one that it met was zero.
fn fold_state_from(initial: f32, rounded: State) -> f32 {
    let state = fold_moved(initial, rounded);
    return or_bits(state, QUIET_NAN, magnitude(as_float(rounded)) + u32(is_finite(state)) > INFINITY);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    return of_float(fold_state_from(0.0, fold_rounded(state)));
}
