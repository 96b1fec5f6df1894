// What top-k and top-p count and weigh. All is in integers, so the order of the atomics changes nothing.
#include "sample_heats.wgsl"

// Of the depths from `low` to `low + span`.
fn tally(depth: u32, low: u32, span: u32) {
    if depth - low <= span {
        atomicAdd(&bins[(depth - low) >> shift_for(span)], 1u);
    }
}

// A depth up to `deepest` within which top-k's tokens lie and only their ties, or else the peaks of a few more heats.
fn depth_for_top_k(deepest: u32, of_tokens: bool) -> u32 {
    var low = 0u;
    var span = deepest;
    var rank = rules.last_rank + 1u;
    let spare = select(rank / 2u + 16u, 0u, of_tokens);
    var is_done = span == 0u;
    while is_agreed(!is_done) {
        clear_bins();
        for (var chunk = 0u; chunk < params.settings.heats; chunk += CHUNK) {
            for (var left = heats_within(chunk, low + span); left != 0u; left &= left - 1u) {
                let heat = own_heat(chunk, firstTrailingBit(left));
                if of_tokens {
                    let logits = logits_in(heat);
                    for (var i = 0u; i < HEAT; i++) {
                        tally(depth_of(logits[i]), low, span);
                    }
                } else {
                    tally(depth_at(peak_of(heat)), low, span);
                }
            }
        }
        note_bin(rank);
        let found = read_notes();
        let skipped = found.x << shift_for(span);
        low += skipped;
        span = select(min(span - skipped, (1u << shift_for(span)) - 1u), span, found.z == 0u);
        rank -= found.y;
        is_done = (span == 0u) | (found.z <= rank + spare);
    }
    return low + span;
}

fn sum_of_threads(own: Integer) -> Integer {
    clear_notes();
    atomicAdd(&notes[0], own.x & 0xffffu);
    atomicAdd(&notes[1], own.x >> 16u);
    atomicAdd(&notes[2], own.y);
    let parts = read_notes();
    return integer_add(Integer(parts.x, parts.z), Integer(parts.y << 16u, parts.y >> 16u), U64);
}

fn weight_within(deepest: u32) -> Integer {
    var sum = Integer();
    for (var chunk = 0u; chunk < params.settings.heats; chunk += CHUNK) {
        for (var left = heats_within(chunk, deepest); left != 0u; left &= left - 1u) {
            let logits = logits_in(own_heat(chunk, firstTrailingBit(left)));
            for (var i = 0u; i < HEAT; i++) {
                let weight = select(0u, weight_of(exponent_of(logits[i])), depth_of(logits[i]) <= deepest);
                sum = integer_add(sum, Integer(weight, 0u), U64);
            }
        }
    }
    return sum_of_threads(sum);
}

struct Bounds {
    least: Integer,
    most: Integer,
}

// Of the whole row's weight, from the heats' masses. They allow 2^-14 for the floats, and 1 a token for the roundings.
fn estimated_weight() -> Bounds {
    var sum = Integer();
    for (var chunk = 0u; chunk < params.settings.heats; chunk += CHUNK) {
        for (var n = 0u; n < LOADS; n++) {
            let heat = own_heat(chunk, n);
            let mass = bitcast<f32>(masses_raw_at(masses_entry(row, min(heat, params.settings.heats - 1u)))[0]);
            let weight = fma(exp2(exponent_of(logit_at(peak_of(heat)))) * mass, f32(FULL_WEIGHT / HEAT), 0.5);
            sum = integer_add(sum, Integer(u32(weight), 0u), U64);
        }
    }
    let estimate = integer_multiply(sum_of_threads(sum), Integer(HEAT, 0u), U64);
    let error = integer_add(integer_right_shift(estimate, Integer(14u, 0u), U64), Integer(row_length() + HEAT, 0u), U64);
    return Bounds(integer_subtract(estimate, error, U64), integer_add(estimate, error, U64));
}

// Whether a token stays that has so much weight `above` it: at most top-p's share of the `total`, rounded down.
fn is_in_nucleus(above: Integer, total: Integer) -> bool {
    let lowest = rl_detail_multiply_wide(total.x, rules.nucleus.x);
    let first = integer_add(rl_detail_multiply_wide(total.y, rules.nucleus.x), Integer(lowest.y, 0u), U64);
    let second = integer_add(rl_detail_multiply_wide(total.x, rules.nucleus.y), Integer(first.x, 0u), U64);
    let carried = integer_add(Integer(first.y, 0u), Integer(second.y, 0u), U64);
    return !is_below(integer_add(rl_detail_multiply_wide(total.y, rules.nucleus.y), carried, U64), above, U64);
}
