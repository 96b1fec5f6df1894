// The only pass of sampling that reads every logit. A thread leaves the level of its heat's highest one, its peak, and
// if `masses` are asked for, the heat's weight beside that logit's.
#include "sample_logits.wgsl"

fn run(group: u32) {
    let point = group * THREADS + thread;
    if point >= params.points {
        return;
    }
    row = locate(point);
    let heat = row[ALONG];
    row[ALONG] = 0u;
    let gain = bitcast<f32>(rules_at(row).gain);
    let logits = logits_in(heat);
    var highest = 0u;
    for (var i = 0u; i < HEAT; i++) {
        highest = max(highest, height(bitcast<u32>(logits[i])));
    }
    let peak = bitcast<f32>(bits_at_height(highest));
    peaks_store_raw_at(peaks_entry(row, heat), EVERYTHING, array(level_of(peak)));
    if MASSES_ACCESS != ABSENT {
        var mass = 0.0;
        for (var i = 0u; i < HEAT; i++) {
            mass += exp2(-size_up_to(pinned(fma(logits[i], 0.5, pinned(-0.5 * peak))) * gain, 128.0));
        }
        masses_store_raw_at(masses_entry(row, heat), EVERYTHING, array(bitcast<u32>(mass)));
    }
}
