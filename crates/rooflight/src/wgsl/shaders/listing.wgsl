// What the code that the host prints from a program may use.
#include "casts.wgsl"
#include "math.wgsl"
#include "variates.wgsl"

fn of_integer(n: Integer) -> Value {
    return Value(n, 0u, 0u);
}

fn as_integer(value: Value) -> Integer {
    return value.xy;
}
