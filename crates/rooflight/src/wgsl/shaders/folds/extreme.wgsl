// The minimum and the maximum. The state is a height.
#include "folds/elementwise.wgsl" as fold
#include "folds/order.wgsl" as fold

const FOLD_WORDS = FOLD_ORDER.size / 4u;

fn fold_identity() -> State {
    return State();
}

fn fold_single(value: Value) -> State {
    return State(fold_height_of(value), 0u, 0u);
}

fn fold_combine(a: State, b: State) -> State {
    return State(fold_higher(a.xy, b.xy), 0u, 0u);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    if FOLD_ELEMENT.kind == FLOAT {
        return Value(bits_at_height(state.x) ^ FOLD_FLOAT_FLIP, 0u, 0u, 0u);
    } else {
        return Value(state.xy ^ FOLD_INTEGER_FLIP, 0u, 0u);
    }
}
