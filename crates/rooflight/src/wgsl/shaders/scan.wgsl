// Scans. See lines.wgsl for who owns what. A REVERSE scan cuts the line in the same places, and visits slices,
// runs, lanes and elements from the last on.
//
// A line of several slices is either CHAINED in one pass (see lookback.wgsl), or reduced first: the slices' states
// are scanned by this same kernel, and then it APPLYs them.
#include "lookback.wgsl"
#include "tile_load.wgsl" as x
#include "tile_store.wgsl" as out

fn in_order(n: u32, count: u32) -> u32 {
    return select(n, count - 1u - n, REVERSE);
}

fn element_state(value: Value, exists: bool) -> State {
    if X_TYPE.kind == OPAQUE {
        return select(fold_identity(), value, exists);
    } else {
        return select(fold_identity(), fold_single(value), exists);
    }
}

struct Scanned {
    before: State,
    total: State,
}

// A butterfly, which gives every lane both at one exchange a step.
fn scan_lanes(own: State) -> Scanned {
    var lanes = Scanned(fold_identity(), own);
    for (var bit = 0u; bit < LANE_BITS; bit++) {
        const DISTANCE = ACROSS << bit;
        let other = from_partner(lanes.total, DISTANCE, FOLD_WORDS);
        lanes.before = select(lanes.before, fold_combine(other, lanes.before), ((thread & DISTANCE) != 0u) != REVERSE);
        lanes.total = fold_combine(lanes.total, other);
    }
    return lanes;
}

fn scan_runs(own: State) -> Scanned {
    let totals = gather_runs(own);
    var earlier: array<State, RUNS>;
    for (var r = 0u; r < RUNS; r++) {
        earlier[r] = select(fold_identity(), totals[r], in_order(r, RUNS) < in_order(own_run(), RUNS));
    }
    return Scanned(fold_runs(earlier), fold_runs(totals));
}

// Replaces a line's elements with their states, scanned through the thread's run. Returns the run's total.
fn scan_run(line: u32) -> State {
    var total = fold_identity();
    for (var b = 0u; b < BATCHES; b++) {
        const FIRST = select(b, BATCHES - 1u - b, REVERSE) * BATCH;
        var sums: array<State, BATCH + 1u>;
        sums[0] = fold_identity();
        for (var e = 0u; e < BATCH; e++) {
            let j = FIRST + in_order(e, BATCH);
            sums[e + 1u] = element_state(held(line, j), holds(j));
            if e > 0u {
                sums[e + 1u] = fold_combine(sums[e], sums[e + 1u]);
            }
        }
        let lanes = scan_lanes(sums[BATCH]);
        let before = fold_combine(total, lanes.before);
        for (var e = 0u; e < BATCH; e++) {
            hold(line, FIRST + in_order(e, BATCH), fold_combine(before, sums[e + u32(!EXCLUSIVE)]));
        }
        total = fold_combine(total, lanes.total);
    }
    return total;
}

fn run(group: u32) {
    if CHAINED {
        take_seat_in_turn();
    } else {
        take_seat(team_in(group));
    }
    x_load_tile();
    // No element's result depends on the element itself, so in place nothing else keeps its store behind its load.
    if EXCLUSIVE && !CHAINED {
        storageBarrier();
    }
    var carries: States;
    if APPLY || FAN {
        carries = states_load(seat.index);
    }
    for (var line = 0u; line < LINES; line++) {
        var before = carries[line];
        if !FAN {
            let runs = scan_runs(scan_run(line));
            if APPLY {
                before = fold_combine(before, runs.before);
            } else if CHAINED {
                before = fold_combine(look_back(runs.total), runs.before);
            } else {
                before = runs.before;
            }
            carries[line] = runs.total;
        } else {
            for (var j = 0u; j < HELD; j++) {
                hold(line, j, fold_single(held(line, j)));
            }
        }
        for (var j = 0u; j < HELD; j++) {
            if OUT_TYPE.kind == OPAQUE {
                hold(line, j, fold_combine(before, held(line, j)));
            } else {
                hold(line, j, fold_finish(fold_combine(before, held(line, j)), 1.0));
            }
        }
    }
    out_store_tile();
    if MEASURE && is_leader() {
        states_store(seat.index, seat.lines, carries);
    }
}
