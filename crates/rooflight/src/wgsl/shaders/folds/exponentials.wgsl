// The sum of exponentials, for logsumexp and softmax. The state is the height of the largest element, which so
// remembers a NaN or an infinity, and the sum of exp(x - largest).
#include "logarithms.wgsl"

const FOLD_WORDS = 2u;
const FOLD_HIDDEN = SIGN | INFINITY;

// The largest element, made finite.
fn fold_top_of(height: u32) -> f32 {
    return bitcast<f32>(bits_at_height(clamp(height, 1u, HEIGHT_OF_INFINITY - 1u)));
}

// If GAINED, each element's gap to the top is multiplied by a gain. The scalar GAIN holds that, and then the gap past
// which the exponential is 0. What lies lower is left out by a comparison, so that no infinity enters the arithmetic.
fn fold_exp_below(x: f32, top: f32) -> f32 {
    if FOLD_GAINED {
        let gain = bitcast<vec2f>(scalar(FOLD_GAIN).xy);
        return select(0.0, exp2((x - top) * pinned(gain.x * LOG2_E)), x >= pinned(top - gain.y));
    } else {
        return select(0.0, exp2((x - top) * LOG2_E), x >= top - f32(FOLD_REACH));
    }
}

fn fold_identity() -> State {
    return State();
}

fn fold_lift(line: u32) -> State {
    if !holds_all() {
        for (var j = 0u; j < HELD; j++) {
            hold(line, j, of_float(or_bits(as_float(held(line, j)), FOLD_HIDDEN, !holds(j))));
        }
    }
    var highest = 0u;
    for (var j = 0u; j < HELD; j++) {
        highest = max(highest, height(held(line, j).x));
    }
    let top = fold_top_of(highest);
    var terms: array<f32, HELD>;
    for (var j = 0u; j < HELD; j++) {
        terms[j] = fold_exp_below(as_float(held(line, j)), top);
    }
    return State(highest, bitcast<u32>(sum_of(terms)), 0u, 0u);
}

fn fold_combine(a: State, b: State) -> State {
    let high = select(a, b, a.x < b.x);
    let low = select(b, a, a.x < b.x);
    let sum = fma(bitcast<f32>(low.y), fold_exp_below(fold_top_of(low.x), fold_top_of(high.x)), bitcast<f32>(high.y));
    return State(high.x, bitcast<u32>(sum), 0u, 0u);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    let largest = bits_at_height(state.x);
    let ordinary = fold_top_of(state.x) + float_log(bitcast<f32>(state.y));
    return of_float(or_bits(ordinary, largest, !is_finite(bitcast<f32>(largest))));
}

// What `fold_normalise` needs of a whole line: its top, the reciprocal and the logarithm of its sum, and the bits that
// spoil every result if it has a NaN or plus infinity.
fn fold_measure(state: State) -> Value {
    // A line with nothing left has a sum of 0.
    let sum = select(bitcast<f32>(state.y), 1.0, state.x == 0u);
    let spoiled = select(0u, QUIET_NAN ^ params.zero, state.x >= HEIGHT_OF_INFINITY);
    let top = fold_top_of(state.x);
    return Value(bitcast<u32>(top), bitcast<u32>(reciprocal(sum)), bitcast<u32>(float_log(sum)), spoiled);
}

fn fold_normalise(x: f32, measure: Value) -> f32 {
    return bitcast<f32>(bitcast<u32>(fold_exp_below(x, as_float(measure)) * bitcast<f32>(measure.y)) | measure.w);
}

fn fold_normalise_log(x: f32, measure: Value) -> f32 {
    var gap = pinned(x - as_float(measure));
    if FOLD_GAINED {
        gap = pinned(gap * as_float(scalar(FOLD_GAIN)));
    }
    return bitcast<f32>(bitcast<u32>(gap - bitcast<f32>(measure.z)) | measure.w);
}
