// The sum of exponentials, for logsumexp and softmax. The state is the largest element made finite, and the sum of
// exp(x - largest), which itself remembers a NaN or plus infinity.
#include "logarithms.wgsl"

const FOLD_WORDS = 2u;
const FOLD_LARGEST = INFINITY - 1u;

// If GAINED, each element's gap to the top is multiplied by the scalar GAIN. The floor keeps minus infinity from `exp2`.
fn fold_exp_below(x: f32, top: f32) -> f32 {
    var rate = LOG2_E;
    if FOLD_GAINED {
        rate = pinned(as_float(scalar(FOLD_GAIN)) * LOG2_E);
    }
    return exp2(max((x - top) * rate, -200.0));
}

fn fold_identity() -> State {
    return State((SIGN | FOLD_LARGEST) ^ params.zero, 0u, 0u, 0u);
}

// `max` may drop a NaN, but a sum of sizes does not.
fn fold_lift(line: u32) -> State {
    fill_absent(line, SIGN | INFINITY);
    var largest = as_float(held(line, 0u));
    var sizes = abs(largest);
    for (var j = 1u; j < HELD; j++) {
        largest = max(largest, as_float(held(line, j)));
        sizes += abs(as_float(held(line, j)));
    }
    let top = min(magnitude(largest), FOLD_LARGEST) | sign_bit(largest);
    var terms: array<f32, HELD>;
    for (var j = 0u; j < HELD; j++) {
        terms[j] = fold_exp_below(as_float(held(line, j)), bitcast<f32>(top));
    }
    let sum = or_bits(sum_of(terms), INFINITY, (magnitude(largest) | sign_bit(largest)) == INFINITY);
    return State(top, bitcast<u32>(passing_nan(sizes, sum)), 0u, 0u);
}

fn fold_combine(a: State, b: State) -> State {
    let rises = as_float(a) < as_float(b);
    let high = select(a, b, rises);
    let low = select(b, a, rises);
    let sum = fma(bitcast<f32>(low.y), fold_exp_below(as_float(low), as_float(high)), bitcast<f32>(high.y));
    return State(high.x, bitcast<u32>(sum), 0u, 0u);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    let logarithm = float_log(bitcast<f32>(state.y));
    return of_float(or_bits(as_float(state) + logarithm, bitcast<u32>(logarithm), !is_finite(logarithm)));
}

// What `fold_normalise` needs of a whole line: its top, and the reciprocal and the logarithm of its sum. Those are NaN if
// it has a NaN or plus infinity.
fn fold_measure(state: State) -> Value {
    // A line with nothing left has a sum of 0.
    let sum = or_bits(bitcast<f32>(state.y), ONE, magnitude(bitcast<f32>(state.y)) == 0u);
    let spoiled = select(0u, QUIET_NAN ^ params.zero, !is_finite(sum));
    return Value(state.x, bitcast<u32>(reciprocal(sum)) | spoiled, bitcast<u32>(float_log(sum)) | spoiled, 0u);
}

// Pinned, or fast maths may scale a factor of the exponential first, and flush a result that is just normal.
fn fold_normalise(x: f32, measure: Value) -> f32 {
    return pinned(fold_exp_below(x, as_float(measure))) * bitcast<f32>(measure.y);
}

fn fold_normalise_log(x: f32, measure: Value) -> f32 {
    var gap = pinned(x - as_float(measure));
    if FOLD_GAINED {
        gap = pinned(gap * as_float(scalar(FOLD_GAIN)));
    }
    return gap - bitcast<f32>(measure.z);
}
