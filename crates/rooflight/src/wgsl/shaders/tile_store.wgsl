// Stores a thread's tile. A template, as operand.wgsl is, for an output that has the shape of x.
#include "lines.wgsl"

fn operand_store_step(step: u32, lead: u32, wanted: Span, raw: operand_Raw) {
    var index = seat.index;
    index[ALONG] = part.start + step * PER_STEP - lead;
    var span = seat.lines;
    if COLUMNS {
        span.end = select(0, span.end, !RAGGED | (step < step_count()));
    } else {
        span = Span(wanted.start, select(0, wanted.end, span.end > 0));
        if RAGGED {
            span.end = min(span.end, i32(line_end() - index[ALONG]));
        }
    }
    operand_store_raw(index, span, raw);
}

// The last `lead` elements of one vector, of which `front` is the last unit, and then the first of the next.
fn operand_joined(front: vec4u, back: operand_Raw, lead: u32) -> operand_Raw {
    var words: array<u32, OPERAND_WORDS + 4u>;
    for (var w = 0u; w < OPERAND_UNIT_WORDS; w++) {
        words[w] = front[w];
    }
    for (var w = 0u; w < OPERAND_WORDS; w++) {
        words[OPERAND_UNIT_WORDS + w] = back[w];
        words[w] = select(words[w], back[w], lead == 0u);
    }
    return operand_shifted(words, (OPERAND_PER_UNIT - lead) % OPERAND_PER_UNIT);
}

// In a misaligned row each thread takes the end of the vector before its own, and stores an aligned unit. Only the
// two ends of a run are left to be stored in parts.
fn operand_store_shifted() {
    let lead = operand_lead(index_at(0u));
    // What the run's last lane sent to its first in the step before.
    var waiting: vec4u;
    for (var k = 0u; k < DEPTH; k++) {
        let raw = operand_pack(tile[k]);
        var own: vec4u;
        for (var w = 0u; w < OPERAND_UNIT_WORDS; w++) {
            own[w] = raw[OPERAND_WORDS - OPERAND_UNIT_WORDS + w];
        }
        let received = from_lane_before(own, OPERAND_UNIT_WORDS);
        let start = select(0, i32(lead), (k == 0u) & (lane() == 0u));
        operand_store_step(step_of(k), lead, Span(start, i32(VECTOR)), operand_joined(select(received, waiting, lane() == 0u), raw, lead));
        waiting = received;
    }
    let end = select(0, i32(lead), lane() == 0u);
    operand_store_step(step_of(DEPTH), lead, Span(0, end), operand_joined(waiting, operand_Raw(), lead));
}

fn operand_store_tile() {
    if OPERAND_ACCESS == SHIFTED {
        operand_store_shifted();
    } else {
        for (var k = 0u; k < DEPTH; k++) {
            operand_store_step(step_of(k), 0u, Span(0, i32(VECTOR)), operand_pack(tile[k]));
        }
    }
}
