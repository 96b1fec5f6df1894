// Sums of floats in which every addition is rounded where it is written, as a scan that must never fall needs.

const FOLD_WORDS = 1u;

// Hidden, so that no variant leaves out an addition that turns -0 into 0.
fn fold_identity() -> State {
    return State(params.zero, 0u, 0u, 0u);
}

fn fold_single(value: Value) -> State {
    return State(value.x, 0u, 0u, 0u);
}

// Many elements meet one earlier state, so pinning that costs little. A hidden factor of 1 pins the other for nothing.
fn fold_combine(earlier: State, later: State) -> State {
    return of_float(fma(as_float(later), from_bits(ONE), from_bits(earlier.x)));
}

fn fold_finish(state: State, divisor: f32) -> Value {
    return state;
}
