// Where the search for a row's token stands, as it is kept between dispatches. plan/sample.rs gives its steps.
#include "integers.wgsl"

// After the rows' axes come one through a row's cells, and the row's own.
const CELL = RANK - 2u;
const ALONG = RANK - 1u;

// The steps, in order.
const TOP = 0u;
const TOP_K = 1u;
const TOP_P = 2u;
const RACE = 3u;
const DONE = 4u;

const NO_TOKEN = ~0u;

struct Search {
    step: u32,
    // The rank of the top-k step, and a fraction of 2^64 for top-p. All ones skips a cut.
    last_rank: u32,
    nucleus: Integer,
    // The race's own.
    seed: Integer,
    stream: Integer,
    // The factor of half a logit, and the least weight that stays. A gain of 0 asks for the argmax.
    gain: u32,
    least: u32,
    // The level of the largest logit, and how far below it the last one that stays is.
    top: u32,
    deepest: u32,
    // The places that remain, from `low` to `low + span`, and the rank among them, unless the step has just begun.
    // When all is done, `low` is the token.
    low: u32,
    span: u32,
    rank: Integer,
    begun: u32,
}

alias Cells = array<Value, SEARCH_CELLS>;

fn cells_of(s: Search) -> Cells {
    return Cells(
        Value(s.step, s.last_rank, s.nucleus),
        Value(s.seed, s.stream),
        Value(s.gain, s.least, s.top, s.deepest),
        Value(s.low, s.span, s.rank),
        Value(s.begun, 0u, 0u, 0u),
    );
}

fn search_of(c: Cells) -> Search {
    return Search(c[0].x, c[0].y, c[0].zw, c[1].xy, c[1].zw, c[2].x, c[2].y, c[2].z, c[2].w, c[3].x, c[3].y, c[3].zw, c[4].x);
}

fn post(row: Index, cell: u32, value: Value) {
    var index = row;
    index[CELL] = cell;
    outbox_store(index, EVERYTHING, array(value));
}

fn post_search(row: Index, search: Search) {
    let cells = cells_of(search);
    for (var cell = 0u; cell < SEARCH_CELLS; cell++) {
        post(row, cell, cells[cell]);
    }
}
