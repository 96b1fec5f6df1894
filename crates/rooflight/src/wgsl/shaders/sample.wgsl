// Draws a row's token, by one workgroup. It starts from the peaks of the row's heats, and reads few of the logits.
//
// Top-p only confirms the race's winner, by the weight above it. If the winner is cut so are all below it, and those
// above race again.
#include "sample_cuts.wgsl"
#include "sample_race.wgsl"

// Each race leaves half of the weight on average, but may drop only one token. After so many, the cut is bisected.
const MOST_RACES = 10u;
// From this gain on, a gap that hardware may take for 0 would move a weight.
const STEEP = 0x1p60f;

var<workgroup> shared_rules: Rules;

// `reached` is the least of the threads' highest peaks, so THREADS tokens reach it.
fn draw(favourite: u32, reached: u32) -> u32 {
    // With no draw only the top's ties stay, and otherwise all but minus infinity.
    var deepest = select(0u, (top >> GRAIN) - 1u, rules.gain != 0u);
    let has_top_k = rules.last_rank < row_length() - 1u;
    let has_top_p = any(rules.nucleus != Integer(~0u));
    var total = Bounds(Integer(), Integer(~0u));
    if has_top_k {
        deepest = min(deepest, select(~0u, depth_at(reached), rules.last_rank < THREADS));
        deepest = depth_for_top_k(depth_for_top_k(deepest, false), true);
    } else if MASSES_ACCESS != ABSENT {
        if has_top_p & (rules.gain < bitcast<u32>(STEEP)) {
            total = estimated_weight();
        }
    }

    let within_top_k = deepest;
    var token = NO_TOKEN;
    // What is known to stay.
    var sure = 0u;
    var is_done = false;
    for (var turn = 0u; is_agreed(!is_done); turn++) {
        let races = (turn < MOST_RACES) | (sure == deepest);
        var depth = deepest - (deepest - sure) / 2u;
        if is_agreed(races) {
            token = race(favourite, deepest);
            depth = 0u;
            if has_top_p {
                depth = min(depth_of(logit_of(token)), deepest);
            }
        }
        var stays = depth <= sure;
        if is_agreed(!stays) {
            let above = weight_within(depth - 1u);
            if is_agreed(is_in_nucleus(above, total.most) & !is_in_nucleus(above, total.least)) {
                let weight = weight_within(within_top_k);
                total = Bounds(weight, weight);
            }
            stays = is_in_nucleus(above, total.least);
        }
        sure = select(sure, max(sure, depth), stays);
        deepest = select(depth - 1u, deepest, stays);
        is_done = races & stays;
    }
    return token;
}

fn run(group: u32) {
    row = locate(group);
    var highest = 0u;
    var favourite = params.settings.heats;
    for (var chunk = 0u; chunk < params.settings.heats; chunk += CHUNK) {
        for (var n = 0u; n < LOADS; n++) {
            let peak = peak_of(own_heat(chunk, n));
            favourite = select(favourite, own_heat(chunk, n), peak > highest);
            highest = max(highest, peak);
        }
    }
    if thread == 0u {
        shared_rules = rules_at(row);
    }
    rules = workgroupUniformLoad(&shared_rules);
    clear_notes();
    atomicMax(&notes[0], highest);
    atomicMax(&notes[1], ~highest);
    let ends = read_notes();
    top = ends.x;

    var token = NO_TOKEN;
    if (rules.is_valid != 0u) & (top - 1u < 2u * INFINITY - 1u) {
        token = draw(favourite, ~ends.y);
    }
    if thread == 0u {
        out_store(row, EVERYTHING, array(Value(token, select(0u, ~0u, token == NO_TOKEN), 0u, 0u)));
    }
}
