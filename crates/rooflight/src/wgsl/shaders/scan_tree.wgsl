// The order in which a scan combines a tile. No fold need commute.
//
// A thread goes through each of its batches one element after another. The batches are the leaves of a binary tree, at
// each level of which the total of the earlier half is put before all of the later. Lanes, a thread's batches and runs
// are just levels of that tree, so a result depends on its place in the line, and not on the shape of the team.
//
// One of the files in `batches/` declares:
// - `request_tile()`, `receive_tile()` and `start_line()`;
// - `open_batch(line, b)`, which goes through a batch and returns its total;
// - `put_before(line, b, earlier)`;
// - `close_batches(line, carry, total)`, which leaves the results in the tile.
#include "lines.wgsl"

const STORES = OUT_ACCESS != ABSENT;

fn in_order(n: u32, count: u32) -> u32 {
    return select(n, count - 1u - n, REVERSE);
}

// The place in the thread's line of the `e`th element that the scan visits in a batch.
fn visited(b: u32, e: u32) -> u32 {
    return b * BATCH + in_order(e, BATCH);
}

fn element_state(value: Value, exists: bool) -> State {
    if X_TYPE.kind == OPAQUE {
        return select(fold_identity(), value, exists);
    } else {
        return select(fold_identity(), fold_single(value), exists);
    }
}

// Of two neighbours, as they lie in the line.
fn joined(left: State, right: State) -> State {
    if REVERSE {
        return fold_combine(right, left);
    } else {
        return fold_combine(left, right);
    }
}

struct Meeting {
    total: State,
    // The identity in the earlier half.
    earlier: State,
}

// One step of a butterfly, in which two halves tell each other their totals.
fn meet(own: State, distance: u32) -> Meeting {
    let other = from_partner(own, distance, FOLD_WORDS);
    let is_later = ((thread & distance) != 0u) != REVERSE;
    let earlier = select(fold_identity(), other, is_later);
    if COMMUTES {
        return Meeting(fold_combine(own, other), earlier);
    } else {
        return Meeting(fold_combine(select(own, other, is_later), select(other, own, is_later)), earlier);
    }
}

fn scan_lanes(line: u32, b: u32) -> State {
    var total = open_batch(line, b);
    for (var bit = 0u; bit < LANE_BITS; bit++) {
        let halves = meet(total, ACROSS << bit);
        if STORES {
            put_before(line, b, halves.earlier);
        }
        total = halves.total;
    }
    return total;
}

// A run has at most 8 batches in each thread.
fn scan_run(line: u32) -> State {
    var totals: array<State, BATCHES>;
    for (var b = 0u; b < BATCHES; b++) {
        totals[b] = scan_lanes(line, b);
    }
    for (var level = 0u; level < 3u; level++) {
        const HALF = 1u << level;
        for (var b = 0u; b < BATCHES; b++) {
            const OTHER = (b ^ HALF) / HALF * HALF;
            if STORES & (OTHER < BATCHES) & ((OTHER < b) != REVERSE) {
                put_before(line, b, totals[OTHER % BATCHES]);
            }
        }
        for (var b = 0u; b < BATCHES; b++) {
            if (b % (2u * HALF) == 0u) & (b + HALF < BATCHES) {
                totals[b] = joined(totals[b], totals[(b + HALF) % BATCHES]);
            }
        }
    }
    return totals[0];
}

fn put_before_run(line: u32, earlier: State) {
    if STORES {
        for (var b = 0u; b < BATCHES; b++) {
            put_before(line, b, earlier);
        }
    }
}

// With a barrier or two for each level.
fn meet_runs(line: u32, own: State) -> State {
    var total = own;
    for (var bit = 0u; bit < RUN_BITS; bit++) {
        let halves = meet(total, (ACROSS * LANES) << bit);
        put_before_run(line, halves.earlier);
        total = halves.total;
    }
    return total;
}

// The same tree after one exchange. Every thread then computes all of it.
fn scan_gathered_runs(line: u32, own: State) -> State {
    var totals = gather_runs(own);
    for (var level = 0u; level < RUN_BITS; level++) {
        const HALF = 1u << level;
        var earlier = fold_identity();
        for (var r = 0u; r < RUNS; r++) {
            if r % (2u * HALF) == 0u {
                const RIGHT = (r + HALF) % RUNS;
                let is_later = own_run() / HALF == select(RIGHT, r, REVERSE) / HALF;
                earlier = select(earlier, totals[select(r, RIGHT, REVERSE)], is_later);
                totals[r] = joined(totals[r], totals[RIGHT]);
            }
        }
        put_before_run(line, earlier);
    }
    return totals[0];
}

// Returns the line's total in the tile.
fn scan_tree(line: u32) -> State {
    start_line();
    if COMBINES_SLOWLY {
        return meet_runs(line, scan_run(line));
    } else {
        return scan_gathered_runs(line, scan_run(line));
    }
}
