// The race among the tokens that stay. plan/sample.rs describes it.
//
// An entrant is a token's index, inverted, and then the level of its score, so that the greatest wins. The first note is
// the bar: the best score that any thread has.
#include "sample_heats.wgsl"

const NO_TOKEN = ~0u;

// -log2(1 - u), for u = (word + fraction) / 2^32. Read as signed, the word gives whichever of u and u - 1 is small.
// Winners have a small u, where only the series is accurate.
fn exponential(word: u32, fraction: f32) -> f32 {
    let u = pinned(pinned(f32(i32(word)) + fraction) * 0x1p-32f);
    let series = u * fma(u, fma(u, fma(u, fma(u, LOG2_E / 5.0, LOG2_E / 4.0), LOG2_E / 3.0), LOG2_E / 2.0), LOG2_E);
    return pinned(select(-log2(select(1.0 - u, -u, word >= SIGN)), series, word < (1u << 28u)));
}

// With no draw there is no noise, so the first of the top's ties wins.
fn score_of(exponent: f32, noise: f32) -> u32 {
    return level_of(exponent + select(pinned(noise), 0.0, rules.gain == 0u));
}

fn race_words(block: u32) -> vec4u {
    return rl_philox(rules.seed, rules.stream, Integer(block, 0u));
}

// Two for this heat, and two for the other of its pair.
fn words_of_pair(heat: u32) -> vec4u {
    return race_words(FIRST_HEAT_BLOCK + heat / 2u);
}

// The better of `entrant` and the best of a heat. Only tokens that could pass the bar get a time of their own.
fn with_heat(entrant: Integer, heat: u32, deepest: u32) -> Integer {
    let logits = logits_in(heat);
    let pair = words_of_pair(heat);
    let own = select(pair.xy, pair.zw, heat % 2u == 1u);
    let least_time = pinned(exponential(own.x, rl_uniforms(vec4u(own.y), F32.digits, true).x) * (1.0 / f32(HEAT)));
    let most_noise = pinned(-log2(least_time));
    let bar = atomicLoad(&notes[0]);
    var hopeful = 0u;
    for (var i = 0u; i < HEAT; i++) {
        let stays = depth_of(logits[i]) <= deepest;
        hopeful |= select(0u, 1u << i, stays & (score_of(exponent_of(logits[i]), most_noise) >= bar));
    }

    var best = entrant;
    for (; hopeful != 0u; hopeful &= hopeful - 1u) {
        let token = heat * HEAT + firstTrailingBit(hopeful);
        let exponent = exponent_of(logit_of(token));
        let words = race_words(token / 4u);
        let half = select(words.xy, words.zw, token % 4u >= 2u);
        // A logarithm need not rise steadily, and the bound must hold.
        let later = min(-log2(least_time + exponential(select(half.x, half.y, token % 2u == 1u), 0.5)), most_noise);
        let score = score_of(exponent, select(later, most_noise, token % HEAT == own.y % HEAT));
        best = select(best, integer_maximum(best, Integer(~token, score), U64), weight_of(exponent) >= rules.least);
    }
    atomicMax(&notes[0], best.y);
    return best;
}

// Those of `heats_within` whose peak may pass the bar. A time is at least LOG2_E times its uniform, so it takes no logarithm.
fn hopeful_heats(chunk: u32, deepest: u32) -> u32 {
    var hopeful = heats_within(chunk, deepest);
    let bar = logit_at(max(atomicLoad(&notes[0]), level_of(2.0 * HOPELESS)));
    for (var left = (hopeful | (hopeful >> 1u)) & 0x55555555u; left != 0u; left &= left - 1u) {
        let heat = own_heat(chunk, firstTrailingBit(left));
        let pair = words_of_pair(heat);
        for (var side = 0u; side < 2u; side++) {
            let soonest = f32(pair[2u * side]) * (0.99 * LOG2_E * 0x1p-32f / f32(HEAT));
            let latest = exp2(min(exponent_of(logit_at(peak_of(heat + side))) - bar, 0.0));
            hopeful &= ~(u32(soonest > latest) << (firstTrailingBit(left) + side));
        }
    }
    return hopeful;
}

// The winner. Each thread's `favourite`, the heat with its highest peak, goes first to raise the bar.
fn race(favourite: u32, deepest: u32) -> u32 {
    clear_notes();
    var best = Integer();
    if depth_at(peak_of(favourite)) <= deepest {
        best = with_heat(best, favourite, depth_at(peak_of(favourite)));
    }
    workgroupBarrier();
    for (var chunk = 0u; chunk < params.settings.heats; chunk += CHUNK) {
        for (var left = hopeful_heats(chunk, deepest); left != 0u; left &= left - 1u) {
            best = with_heat(best, own_heat(chunk, firstTrailingBit(left)), deepest);
        }
    }
    workgroupBarrier();
    if best.y == atomicLoad(&notes[0]) {
        atomicMax(&notes[1], best.x);
    }
    return ~read_notes().y;
}
