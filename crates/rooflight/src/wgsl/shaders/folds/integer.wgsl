// Sums and PRODUCTs of integers, which wrap. Only a LONG result, of 64 bits, needs the second word.
#include "folds/elementwise.wgsl" as fold
#include "integers.wgsl"

const FOLD_WORDS = select(1u, 2u, FOLD_LONG);

fn fold_identity() -> State {
    return State(u32(FOLD_PRODUCT), 0u, 0u, 0u);
}

fn fold_single(value: Value) -> State {
    return value;
}

fn fold_combine(a: State, b: State) -> State {
    const WIDTH = Type(4u * FOLD_WORDS, UNSIGNED, 0u);
    if FOLD_PRODUCT {
        return State(integer_multiply(a.xy, b.xy, WIDTH), 0u, 0u);
    } else {
        return State(integer_add(a.xy, b.xy, WIDTH), 0u, 0u);
    }
}

fn fold_finish(state: State, divisor: f32) -> Value {
    return state;
}
