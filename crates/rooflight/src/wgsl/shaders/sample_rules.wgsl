// What a row's settings ask for, as it is kept between dispatches in the operand `cells`.
#include "integers.wgsl"

const ALONG = RANK - 1u;

struct Rules {
    // The factor of half a logit, and the least weight that stays. A gain of 0 asks for the argmax.
    gain: u32,
    least: u32,
    is_valid: u32,
    // One less than top-k, and a fraction of 2^64 for top-p. All ones skips a cut.
    last_rank: u32,
    nucleus: Integer,
    // The race's own.
    seed: Integer,
    stream: Integer,
}

fn cells_of(r: Rules) -> array<Value, RULE_CELLS> {
    return array(Value(r.gain, r.least, r.is_valid, r.last_rank), Value(r.nucleus, r.seed), Value(r.stream, 0u, 0u));
}

fn rules_at(row: Index) -> Rules {
    var c: array<Value, RULE_CELLS>;
    for (var cell = 0u; cell < RULE_CELLS; cell++) {
        c[cell] = cells_unpack(cells_raw_at(cells_entry(row, cell)))[0];
    }
    return Rules(c[0].x, c[0].y, c[0].z, c[0].w, c[1].xy, c[1].zw, c[2].xy);
}
