// Compaction, in one pass. All of x is one line, and lines.wgsl says who owns what. The threads count the elements that
// are not zero, and lookback.wgsl says how many came before their slice.
//
// Each element then makes at most one store. One that is kept goes to its rank. One that is dropped stands for a zero,
// from the end back, so that no workgroup needs the whole count.
#include "lines.wgsl"
#include "lookback.wgsl"

fn element_state(value: Value, exists: bool) -> State {
    let bits = value.xy & params.settings.magnitude;
    return State(u32(exists & ((bits.x | bits.y) != 0u)), 0u, 0u, 0u);
}

// A bit for each of the thread's elements that is kept.
fn kept_elements() -> u32 {
    var kept = 0u;
    for (var k = 0u; k < DEPTH; k++) {
        let elements = x_load(index_of(k));
        for (var i = 0u; i < VECTOR; i++) {
            kept |= element_state(elements[i], i < present_in(k)).x << (k * VECTOR + i);
        }
    }
    return kept;
}

fn total_of(slice: u32) -> State {
    let own = first_step;
    first_step = slice * TEAM * DEPTH;
    let total = countOneBits(kept_elements());
    first_step = own;
    return fold_team(State(total, 0u, 0u, 0u));
}

struct Ranks {
    // How many of the run's kept elements come before each of the thread's vectors.
    before: array<u32, DEPTH>,
    total: u32,
}

// One butterfly serves all the vectors, with 16 bits for each.
fn rank_in_run(kept: u32) -> Ranks {
    var totals: State;
    for (var k = 0u; k < DEPTH; k++) {
        totals[k / 2u] |= countOneBits(extractBits(kept, k * VECTOR, VECTOR)) << (k % 2u * 16u);
    }
    var earlier: State;
    for (var bit = 0u; bit < LANE_BITS; bit++) {
        let other = from_partner(totals, 1u << bit, (DEPTH + 1u) / 2u);
        earlier += select(State(), other, (thread & (1u << bit)) != 0u);
        totals += other;
    }
    var ranks: Ranks;
    for (var k = 0u; k < DEPTH; k++) {
        ranks.before[k] = ranks.total + extractBits(earlier[k / 2u], k % 2u * 16u, 16u);
        ranks.total += extractBits(totals[k / 2u], k % 2u * 16u, 16u);
    }
    return ranks;
}

fn store_element(j: u32, value: Value, is_kept: bool, rank: u32) {
    let place = select(params.settings.elements - 1u - (position_of(j) - rank), rank, is_kept);
    if holds(j) & (place < params.settings.size) {
        let word = select(value, Value(position_of(j), 0u, 0u, 0u), VALUES_ACCESS == ABSENT);
        out_store_raw_at(out_entry(seat.index, place), EVERYTHING, out_pack(array(select(Value(), word, is_kept))));
    }
}

fn run(group: u32) {
    if SLICED {
        take_seat_in_turn();
    } else {
        take_seat(team_in(group));
    }
    count_present();
    let kept = kept_elements();
    for (var k = 0u; k < DEPTH; k++) {
        tile[k] = values_load(index_of(k));
    }
    let ranks = rank_in_run(kept);
    let runs = gather_runs(State(ranks.total, 0u, 0u, 0u));
    var before = 0u;
    var total = 0u;
    for (var r = 0u; r < RUNS; r++) {
        before += select(0u, runs[r].x, r < own_run());
        total += runs[r].x;
    }
    if SLICED {
        let earlier = look_back(State(total, 0u, 0u, 0u)).x;
        before += earlier;
        total += earlier;
    }
    if seat.lines.end <= 0 {
        return;
    }
    if is_leader() & (!SLICED | (seat.slice + 1u == params.axes[SLICE_AXIS].count)) {
        found_store(seat.index, EVERYTHING, array(Value(total, 0u, 0u, 0u)));
    }
    if OUT_ACCESS != ABSENT {
        for (var k = 0u; k < DEPTH; k++) {
            var rank = before + ranks.before[k];
            for (var i = 0u; i < VECTOR; i++) {
                let is_kept = extractBits(kept, k * VECTOR + i, 1u);
                store_element(k * VECTOR + i, tile[k][i], is_kept == 1u, rank);
                rank += is_kept;
            }
        }
    }
}
