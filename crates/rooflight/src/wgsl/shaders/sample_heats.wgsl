// How a workgroup goes through its row's heats by their peaks, and weighs a logit.
//
// A logit's depth is how far its level lies below the top's. In each chunk of heats a thread has LOADS, in pairs.
#include "sample_logits.wgsl"
#include "tally.wgsl"

// The low bits that no two logits of a half differ in.
const GRAIN = F32.digits - X_TYPE.digits;
// No noise makes up for an exponent this low.
const HOPELESS = -128.0f;
const CHUNK = LOADS * THREADS;

var<private> rules: Rules;
// The level of the largest logit.
var<private> top: u32;

// After a loop that threads leave apart, FXC doubts all that it read, and would allow no barrier to depend on it.
fn is_agreed(condition: bool) -> bool {
    return agreed(vec3u(u32(condition))).x != 0u;
}

fn depth_at(level: u32) -> u32 {
    return (top >> GRAIN) - (level >> GRAIN);
}

fn depth_of(logit: f32) -> u32 {
    return depth_at(level_of(logit));
}

// The binary logarithm of a token's share beside the top's.
fn exponent_of(logit: f32) -> f32 {
    // The difference of two halves cannot overflow.
    let gap = pinned(pinned(logit * 0.5) - pinned(logit_at(top) * 0.5));
    return from_bits(min(magnitude(gap * bitcast<f32>(rules.gain)), bitcast<u32>(-HOPELESS)) | SIGN);
}

fn weight_of(exponent: f32) -> u32 {
    return select(u32(fma(exp2(max(exponent, -40.0)), f32(FULL_WEIGHT), 0.5)), FULL_WEIGHT, magnitude(exponent) == 0u);
}

fn own_heat(chunk: u32, n: u32) -> u32 {
    return chunk + (n / 2u * THREADS + thread) * 2u + n % 2u;
}

// That of minus infinity past the row's end.
fn peak_of(heat: u32) -> u32 {
    let peak = peaks_raw_at(peaks_entry(row, min(heat, params.settings.heats - 1u)))[0];
    return select(0u, peak, heat < params.settings.heats);
}

// A bit for each of the thread's heats that has a logit no deeper than this. Threads then read those side by side,
// wherever they lie.
fn heats_within(chunk: u32, deepest: u32) -> u32 {
    var within = 0u;
    for (var n = 0u; n < LOADS; n++) {
        within |= select(0u, 1u << n, depth_at(peak_of(own_heat(chunk, n))) <= deepest);
    }
    return within;
}
