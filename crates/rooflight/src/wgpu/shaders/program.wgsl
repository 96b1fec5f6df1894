// What the expression that the host prints as `evaluate` may use. Its inputs are the operands a, b and c.
#include "casts.wgsl"
#include "math.wgsl"

struct Settings {
    // Two in each, low word first.
    scalars: array<vec4u, 2>,
}

fn scalar(slot: u32) -> Value {
    let pair = params.settings.scalars[slot / 2u];
    return select(pair, pair.zwzw, slot % 2u == 1u);
}

fn of_integer(n: Integer) -> Value {
    return Value(n, 0u, 0u);
}

fn as_integer(value: Value) -> Integer {
    return value.xy;
}
