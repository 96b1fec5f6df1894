// Stores a thread's tile, for the kernels whose output has the shape of their input.
#include "lines.wgsl"

fn store_step(step: u32, lead: u32, wanted: Span, raw: out_Raw) {
    var index = seat.index;
    index[ALONG] = step * PER_STEP - lead;
    var span = seat.lines;
    if COLUMNS {
        span.end = select(0, span.end, !RAGGED | (step < step_count()));
    } else {
        span = Span(wanted.start, select(0, wanted.end, span.end > 0));
        if RAGGED {
            span.end = min(span.end, i32(params.axes[ALONG].extent - index[ALONG]));
        }
    }
    out_store_raw(index, span, raw);
}

// The last `lead` elements of one vector, and then the first of the next.
fn joined(front: vec4u, back: out_Raw, lead: u32) -> out_Raw {
    var words: array<u32, OUT_WORDS + 4u>;
    for (var w = 0u; w < OUT_UNIT_WORDS; w++) {
        words[w] = select(front[w], back[w % OUT_WORDS], lead == 0u);
        words[OUT_UNIT_WORDS + w] = back[w % OUT_WORDS];
    }
    return out_shifted(words, (VECTOR - lead) % VECTOR);
}

// In a misaligned row each thread takes the end of the vector before its own, and stores an aligned unit. Only the
// two ends of a run are left to be stored in parts.
fn store_shifted() {
    let lead = out_lead(seat.index);
    // What the run's last lane sent to its first in the step before.
    var waiting: vec4u;
    for (var k = 0u; k < DEPTH; k++) {
        let raw = out_pack(tile[k]);
        var own: vec4u;
        for (var w = 0u; w < OUT_UNIT_WORDS; w++) {
            own[w] = raw[w % OUT_WORDS];
        }
        let received = from_lane_before(own, OUT_UNIT_WORDS);
        let start = select(0, i32(lead), (k == 0u) & (lane() == 0u));
        store_step(step_of(k), lead, Span(start, i32(VECTOR)), joined(select(received, waiting, lane() == 0u), raw, lead));
        waiting = received;
    }
    let end = select(0, i32(lead), lane() == 0u);
    store_step(step_of(DEPTH), lead, Span(0, end), joined(waiting, out_Raw(), lead));
}

fn store_tile() {
    if OUT_ACCESS == SHIFTED {
        store_shifted();
    } else {
        for (var k = 0u; k < DEPTH; k++) {
            store_step(step_of(k), 0u, Span(0, i32(VECTOR)), out_pack(tile[k]));
        }
    }
}
