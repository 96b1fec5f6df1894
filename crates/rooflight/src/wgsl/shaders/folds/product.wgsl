// Products of floats, as a mantissa and an exponent. A tree multiplies elements that a serial product never would,
// and no float could hold every such part of a product that itself fits.
#include "folds/elementwise.wgsl" as fold

const FOLD_WORDS = 2u;
const FOLD_EXPONENT_LIMIT = 1i << 29u;

fn fold_identity() -> State {
    return State(ONE, 0u, 0u, 0u);
}

fn fold_single(value: Value) -> State {
    let parts = split(as_float(value));
    return State(bitcast<u32>(parts.mantissa), u32(parts.exponent), 0u, 0u);
}

fn fold_combine(a: State, b: State) -> State {
    let product = as_float(a) * as_float(b);
    // The product of two mantissas is below 4, so at most one bit carries.
    let carry = u32((magnitude(product) >> 23u) == 128u);
    let exponent = clamp(i32(a.y + b.y + carry), -FOLD_EXPONENT_LIMIT, FOLD_EXPONENT_LIMIT);
    return State(bitcast<u32>(product) - (carry << 23u), u32(exponent), 0u, 0u);
}

fn fold_finish(state: State, divisor: f32) -> Value {
    return of_float(scaled(as_float(state), i32(state.y)));
}
