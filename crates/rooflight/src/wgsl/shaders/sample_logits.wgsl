// How a row's logits are read and ordered.
#include "sample_rules.wgsl"

var<private> row: Index;

fn row_length() -> u32 {
    return params.axes[ALONG].extent;
}

// Rises with the logit, from minus infinity at 0. The zeros tie, and so do all NaNs, which are the highest.
fn level_of(logit: f32) -> u32 {
    let size = magnitude(logit);
    return select(INFINITY + select(size, 0u - size, sign_bit(logit) != 0u), ~0u, size > INFINITY);
}

fn logit_at(level: u32) -> f32 {
    return bitcast<f32>(select(level - INFINITY, (INFINITY - level) | SIGN, level < INFINITY));
}

// The one that holds a token or, past the row's end, the last.
fn vector_at(token: u32) -> array<Value, X_VECTOR> {
    var index = row;
    index[ALONG] = min(token, row_length() - 1u) / X_VECTOR * X_VECTOR;
    return x_load(index);
}

fn logit_of(token: u32) -> f32 {
    let logits = vector_at(token);
    var logit = logits[0];
    for (var i = 1u; i < X_VECTOR; i++) {
        logit = select(logit, logits[i], token % X_VECTOR == i);
    }
    return as_float(logit);
}

// With minus infinity past the row's end.
fn logits_in(heat: u32) -> array<f32, HEAT> {
    var logits: array<f32, HEAT>;
    for (var k = 0u; k < HEAT_VECTORS; k++) {
        let values = vector_at(heat * HEAT + k * X_VECTOR);
        for (var i = 0u; i < X_VECTOR; i++) {
            logits[k * X_VECTOR + i] = as_float(values[i]);
        }
    }
    if (heat + 1u) * HEAT > row_length() {
        for (var i = 0u; i < HEAT; i++) {
            logits[i] = or_bits(logits[i], SIGN | INFINITY, heat * HEAT + i >= row_length());
        }
    }
    return logits;
}
