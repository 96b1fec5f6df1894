// How logits are read and weighed, and the race among those that stay. plan/sample.rs describes it.
#include "sample_search.wgsl"

// The low bits that no two logits of a half differ in.
const GRAIN = F32.digits - X_TYPE.digits;
// No noise makes up for an exponent this low.
const HOPELESS = -128.0f;

// The level of the best score that any thread has.
var<workgroup> bar: atomic<u32>;

var<private> row: Index;
var<private> search: Search;

// Rises with the logit, from minus infinity at 0. The zeros tie, and so do all NaNs, which are the highest.
fn level_of(bits: u32) -> u32 {
    let size = magnitude(bitcast<f32>(bits));
    return select(INFINITY + select(size, 0u - size, bits >= SIGN), ~0u, size > INFINITY);
}

fn logit_at(level: u32) -> f32 {
    return bitcast<f32>(select(level - INFINITY, (INFINITY - level) | SIGN, level < INFINITY));
}

fn depth_of(x: Value) -> u32 {
    return (search.top >> GRAIN) - (level_of(x.x) >> GRAIN);
}

// The binary logarithm of a token's share beside the top's.
fn exponent_of(x: Value, depth: u32) -> f32 {
    // The difference of two halves cannot overflow.
    let gap = pinned(pinned(as_float(x) * 0.5) - pinned(logit_at(search.top) * 0.5));
    let size = min(magnitude(gap * bitcast<f32>(search.gain)), bitcast<u32>(-HOPELESS));
    return from_bits(select(size | SIGN, 0u, depth == 0u));
}

fn weight_of(exponent: f32) -> u32 {
    return select(u32(fma(exp2(max(exponent, -40.0)), f32(FULL_WEIGHT), 0.5)), FULL_WEIGHT, magnitude(exponent) == 0u);
}

// The one that holds a token or, from `end` on, the last.
fn vector_at(token: u32, end: u32) -> x_Raw {
    var index = row;
    index[ALONG] = min(token, end - 1u) / VECTOR * VECTOR;
    return x_raw(index);
}

// -log2(1 - u), for u = (word + fraction) / 2^32. Read as signed, the word gives whichever of u and u - 1 is small.
// Winners have a small u, where only the series is accurate.
fn exponential(word: u32, fraction: f32) -> f32 {
    let u = pinned(pinned(f32(i32(word)) + fraction) * 0x1p-32f);
    let series = u * fma(u, fma(u, fma(u, fma(u, LOG2_E / 5.0, LOG2_E / 4.0), LOG2_E / 3.0), LOG2_E / 2.0), LOG2_E);
    return pinned(select(-log2(select(1.0 - u, -u, word >= SIGN)), series, word < (1u << 28u)));
}

// With no draw there is no noise, so the first of the top's ties wins.
fn score_of(exponent: f32, noise: f32) -> u32 {
    return level_of(bitcast<u32>(exponent + select(pinned(noise), 0.0, search.gain == 0u)));
}

fn race_words(block: u32) -> vec4u {
    return rl_philox(search.seed, search.stream, Integer(block, 0u));
}

// The better of `entrant` and the best of the heat that starts at `first`. An entrant is its index, inverted, and then
// the level of its score, so that the greatest wins. Only tokens that could pass the bar get a time of their own.
fn with_heat(entrant: Integer, first: u32, end: u32) -> Integer {
    var kept = 0u;
    var peak = 0u;
    for (var k = 0u; k < HEAT_VECTORS; k++) {
        let logits = x_unpack(vector_at(first + k * VECTOR, end));
        for (var i = 0u; i < VECTOR; i++) {
            let stays = (first + k * VECTOR + i < end) & (depth_of(logits[i]) <= search.deepest);
            kept |= u32(stays) << (k * VECTOR + i);
            peak = max(peak, select(0u, level_of(logits[i].x), stays));
        }
    }
    if kept == 0u {
        return entrant;
    }
    let heats = race_words(FIRST_HEAT_BLOCK + first / (2u * HEAT));
    let own = select(heats.xy, heats.zw, (first & HEAT) != 0u);
    let least_time = pinned(exponential(own.x, rl_uniforms(vec4u(own.y), F32.digits, true).x) * (1.0 / f32(HEAT)));
    let most_noise = pinned(-log2(least_time));
    let highest = Value(bitcast<u32>(logit_at(peak)), 0u, 0u, 0u);
    let known = atomicLoad(&bar);
    if score_of(exponent_of(highest, depth_of(highest)), most_noise) < known {
        return entrant;
    }

    var best = entrant;
    var block = ~0u;
    var words = vec4u();
    for (; kept != 0u; kept &= kept - 1u) {
        let token = first + firstTrailingBit(kept);
        let logits = x_unpack(vector_at(token, end));
        var x = logits[0];
        for (var i = 1u; i < VECTOR; i++) {
            x = select(x, logits[i], token % VECTOR == i);
        }
        let exponent = exponent_of(x, depth_of(x));
        if (score_of(exponent, most_noise) >= max(known, best.y)) & (weight_of(exponent) >= search.least) {
            if block != token / 4u {
                block = token / 4u;
                words = race_words(block);
            }
            // A logarithm need not rise steadily, and the bound must hold.
            let later = min(-log2(least_time + exponential(words[token % 4u], 0.5)), most_noise);
            let noise = select(later, most_noise, token % HEAT == own.y % HEAT);
            best = integer_maximum(best, Integer(~token, score_of(exponent, noise)), U64);
        }
    }
    atomicMax(&bar, best.y);
    return best;
}

// This thread's entrant, if it may be the workgroup's best.
fn race(start: u32, end: u32) -> Integer {
    if thread == 0u {
        atomicStore(&bar, 0u);
    }
    workgroupBarrier();
    var best = Integer();
    for (var first = start + thread * HEAT; first < end; first += THREADS * HEAT) {
        best = with_heat(best, first, end);
    }
    return best;
}
