// Sampling. Each turn of a cut tallies a row into THREADS bins, and narrows its search to the bin where the running
// mass passes the rank. Masses are integers, so the order of the atomics changes nothing. The first turn finds the top,
// and the last runs the race among what stays.
//
// A workgroup takes all the turns of its row. Few rows are SLICED among several workgroups instead, and a dispatch
// is one turn: each workgroup reads all the bins of the last, moves the search on, and tallies its slice.
#include "sample_race.wgsl"

const DIGIT_BITS = countTrailingZeros(THREADS);
const SIDE = 16u;

// Neighbouring threads add to different replicas of a bin, so that fewer collide.
var<workgroup> lows: array<atomic<u32>, THREADS * REPLICAS>;
var<workgroup> carries: array<atomic<u32>, THREADS>;
var<workgroup> masses: array<Integer, THREADS + SIDE>;
var<workgroup> published: Search;

// What leaves an offset into the remaining places one digit.
fn shift() -> u32 {
    return 32u - DIGIT_BITS - min(countLeadingZeros(search.span), 32u - DIGIT_BITS);
}

fn tally_one(x: Value) {
    let depth = depth_of(x);
    let offset = depth - search.low;
    if (depth <= search.deepest) & (offset <= search.span) {
        let mass = select(weight_of(exponent_of(x, depth)), 1u, search.step == TOP_K);
        let bin = offset >> shift();
        if atomicAdd(&lows[bin * REPLICAS + thread % REPLICAS], mass) > ~mass {
            atomicAdd(&carries[bin], 1u);
        }
    }
}

// The mass in this thread's bin. In the first step, the highest level among its logits.
fn tally(start: u32, end: u32) -> Integer {
    for (var r = 0u; r < REPLICAS; r++) {
        atomicStore(&lows[r * THREADS + thread], 0u);
    }
    atomicStore(&carries[thread], 0u);
    workgroupBarrier();

    var top = 0u;
    for (var first = start + thread * VECTOR; first < end; first += DEPTH * THREADS * VECTOR) {
        var raws: array<x_Raw, DEPTH>;
        for (var k = 0u; k < DEPTH; k++) {
            raws[k] = vector_at(first + k * THREADS * VECTOR, end);
        }
        for (var k = 0u; k < DEPTH; k++) {
            let logits = x_unpack(raws[k]);
            for (var i = 0u; i < VECTOR; i++) {
                let at = first + k * THREADS * VECTOR + i;
                top = max(top, select(0u, level_of(logits[i].x), at < end));
                if (at < end) & (search.step != TOP) {
                    tally_one(logits[i]);
                }
            }
        }
    }
    workgroupBarrier();

    var mass = Integer(0u, atomicLoad(&carries[thread]));
    for (var r = 0u; r < REPLICAS; r++) {
        mass = integer_add(mass, Integer(atomicLoad(&lows[thread * REPLICAS + (thread + r) % REPLICAS]), 0u), U64);
    }
    return select(mass, Integer(top, 0u), search.step == TOP);
}

fn take_turn(slice: u32) -> Integer {
    let start = slice * params.settings.slice_length;
    let end = min(start + params.settings.slice_length, params.axes[ALONG].extent);
    if search.step == RACE {
        return race(start, end);
    }
    return tally(start, end);
}

// The other steps look for the greatest of all.
fn is_cutting() -> bool {
    return (search.step == TOP_K) | (search.step == TOP_P);
}

fn merged(a: Integer, b: Integer) -> Integer {
    return select(integer_maximum(a, b, U64), integer_add(a, b, U64), is_cutting());
}

// The mass in the bins before this thread's, and in all.
fn scan_bins(own: Integer) -> array<Integer, 2> {
    masses[thread] = own;
    workgroupBarrier();
    var before = Integer();
    for (var bin = thread / SIDE * SIDE; bin < thread; bin++) {
        before = merged(before, masses[bin]);
    }
    if thread % SIDE == SIDE - 1u {
        masses[THREADS + thread / SIDE] = merged(before, own);
    }
    workgroupBarrier();
    var total = Integer();
    for (var part = 0u; part != THREADS / SIDE; part++) {
        total = merged(total, masses[THREADS + part]);
        before = select(before, merged(before, masses[THREADS + part]), part < thread / SIDE);
    }
    return array(before, total);
}

// `fraction / 2^64` of `total`, rounded down.
fn share_of(total: Integer, fraction: Integer) -> Integer {
    let lowest = rl_detail_multiply_wide(total.x, fraction.x);
    let first = integer_add(rl_detail_multiply_wide(total.y, fraction.x), Integer(lowest.y, 0u), U64);
    let second = integer_add(rl_detail_multiply_wide(total.x, fraction.y), Integer(first.x, 0u), U64);
    let carried = integer_add(Integer(first.y, 0u), Integer(second.y, 0u), U64);
    return integer_add(rl_detail_multiply_wide(total.y, fraction.y), carried, U64);
}

fn first_rank(total: Integer) -> Integer {
    return select(share_of(total, search.nucleus), Integer(min(search.last_rank, total.x - 1u), 0u), search.step == TOP_K);
}

// With no draw only the top's ties stay. A top that is not finite ends the search.
fn with_top(top: u32) -> Search {
    var next = search;
    next.top = top;
    next.low = select(0u, (top >> GRAIN) - 1u, search.gain != 0u);
    if top - 1u >= 2u * INFINITY - 1u {
        next.step = DONE;
        next.low = NO_TOKEN;
    }
    return next;
}

// Goes on to the next cut that has more than one place to choose from, or to the race.
fn settled(narrowed: Search) -> Search {
    var next = narrowed;
    let length = params.axes[ALONG].extent;
    while (next.span == 0u) & (next.step < RACE) {
        next.step++;
        next.deepest = next.low;
        let skips = select(all(next.nucleus == Integer(~0u)), next.last_rank >= length - 1u, next.step == TOP_K);
        if (next.step != RACE) & !skips {
            next.span = next.deepest;
            next.low = 0u;
            next.begun = 0u;
        }
    }
    return next;
}

fn advance(own: Integer) {
    let scanned = scan_bins(own);
    let rank = integer_subtract(select(first_rank(scanned[1]), search.rank, search.begun != 0u), scanned[0], U64);
    if select(thread == 0u, is_below(rank, own, U64), is_cutting()) {
        var next = search;
        if search.step == TOP {
            next = with_top(scanned[1].x);
        } else if search.step == RACE {
            next.step = DONE;
            next.low = ~scanned[1].x;
        } else {
            next.low += thread << shift();
            next.span = min(search.span - (thread << shift()), (1u << shift()) - 1u);
            next.rank = rank;
            next.begun = 1u;
        }
        published = settled(next);
    }
    search = workgroupUniformLoad(&published);
}

fn receive(cell: u32) -> Value {
    var index = row;
    index[CELL] = cell;
    return inbox_load(index)[0];
}

fn run(group: u32) {
    row = locate(group);
    let slice = row[CELL];
    if thread == 0u {
        var cells: Cells;
        for (var cell = 0u; cell < SEARCH_CELLS; cell++) {
            cells[cell] = receive(cell);
        }
        published = search_of(cells);
    }
    search = workgroupUniformLoad(&published);

    if SLICED {
        if (params.settings.turn > 0u) & (search.step != DONE) {
            var mass = Integer();
            for (var other = 0u; other < params.axes[CELL].count; other++) {
                mass = merged(mass, receive(SEARCH_CELLS + other * THREADS + thread).xy);
            }
            advance(mass);
        }
        if search.step != DONE {
            post(row, SEARCH_CELLS + slice * THREADS + thread, Value(take_turn(slice), 0u, 0u));
        }
    } else {
        while search.step != DONE {
            advance(take_turn(0u));
        }
    }
    if (slice == 0u) & (thread == 0u) {
        post_search(row, search);
        if search.step == DONE {
            out_store(row, EVERYTHING, array(Value(search.low, select(0u, ~0u, search.low == NO_TOKEN), 0u, 0u)));
        }
    }
}
