// The logarithm of a sum of exponentials, for a scan, which combines and finishes once for every element. So it is cheaper
// than exponentials.wgsl: the state is the largest element made finite, and the sum of exp(x - largest), which itself
// remembers a NaN or an infinity.

const FOLD_WORDS = 2u;
const FOLD_LARGEST = INFINITY - 1u;

fn fold_identity() -> State {
    return State(SIGN | FOLD_LARGEST, 0u, 0u, 0u);
}

fn fold_single(value: Value) -> State {
    let size = magnitude(as_float(value));
    let sum = select(select(size, 0u, value.x == (SIGN | INFINITY)), ONE, size < INFINITY);
    return State(min(size, FOLD_LARGEST) | (value.x & SIGN), sum, 0u, 0u);
}

fn fold_combine(earlier: State, later: State) -> State {
    let rises = as_float(earlier) < as_float(later);
    let high = select(earlier, later, rises);
    let ratio = exp2(size_up_to(as_float(earlier) - as_float(later), 128.0) * -LOG2_E);
    let sum = fma(bitcast<f32>(select(later.y, earlier.y, rises)), ratio, bitcast<f32>(high.y));
    return State(high.x, bitcast<u32>(pinned(sum)), 0u, 0u);
}

// A sum is at least 1, and an error of the hardware's logarithm counts against no less.
fn fold_finish(state: State, divisor: f32) -> Value {
    let ordinary = fma(log2(bitcast<f32>(state.y)), LN_2, as_float(state));
    return of_float(or_bits(ordinary, select(state.y, SIGN | INFINITY, state.y == 0u), state.y - 1u >= INFINITY - 1u));
}
