// Element types, and how an element sits in registers.
#include "floats.wgsl"
#include "fp8.wgsl"

// The host declares one for each dtype, and STATE for a fold's partial result.
struct Type {
    size: u32,
    kind: u32,
    // The bits of a float's significand.
    digits: u32,
}

// Any element. A float is an f32 in x, and an integer or a bool is extended over x and y. Words that no result
// depends on cost nothing.
alias Value = vec4u;

fn as_float(value: Value) -> f32 {
    return bitcast<f32>(value.x);
}

fn of_float(x: f32) -> Value {
    return Value(bitcast<u32>(x), 0u, 0u, 0u);
}

// The elements of a vector that exist: those with start <= i < end. Either bound may lie outside the vector.
struct Span {
    start: i32,
    end: i32,
}

// For the vector at position `at` of a line, which may lie before its start or past its end.
fn span_at(at: u32, length: u32) -> Span {
    return Span(-i32(at), i32(length - at));
}

const EVERYTHING = Span(0, 0x7fffffff);
