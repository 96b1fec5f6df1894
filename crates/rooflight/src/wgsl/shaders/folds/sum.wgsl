// Sums and MEANs of floats. Accuracy comes from the tree: compensation would not survive fast maths.
// The second word is a guard: the same sum scaled down, for when only a part of it overflows.

const FOLD_WORDS = 2u;
const FOLD_GUARD = 0x1p-40f;

fn fold_state(sums: vec2f) -> State {
    return State(bitcast<vec2u>(sums), 0u, 0u);
}

fn fold_identity() -> State {
    return State();
}

fn fold_lift(line: u32) -> State {
    var terms: array<f32, HELD>;
    for (var j = 0u; j < HELD; j++) {
        terms[j] = select(0.0, as_float(held(line, j)), holds(j));
    }
    let sum = sum_of(terms);
    var guarded = pinned(sum * FOLD_GUARD);
    if !is_finite(sum) {
        for (var j = 0u; j < HELD; j++) {
            terms[j] = pinned(terms[j] * FOLD_GUARD);
        }
        guarded = sum_of(terms);
    }
    return fold_state(vec2f(sum, guarded));
}

fn fold_combine(a: State, b: State) -> State {
    return fold_state(bitcast<vec2f>(a.xy) + bitcast<vec2f>(b.xy));
}

fn fold_finish(state: State, divisor: f32) -> Value {
    let overflowed = !is_finite(bitcast<f32>(state.x));
    var result = bitcast<f32>(select(state.x, state.y, overflowed));
    if FOLD_MEAN {
        result = pinned(quotient(result, divisor));
    }
    // An empty segment has the NaN with which the host fills the mean of an empty axis.
    return of_float(or_bits(result * select(1.0, 1.0 / FOLD_GUARD, overflowed), QUIET_NAN, FOLD_MEAN & (magnitude(divisor) == 0u)));
}
