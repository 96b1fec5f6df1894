// Compaction, in one pass. All of x is one line, and lines.wgsl says who owns what. The threads count the elements that
// are not zero, and lookback.wgsl says how many came before their slice.
//
// An element that is kept goes to its rank. A run first packs those in workgroup memory, so that its stores fill whole
// sectors. One that is dropped stands for a zero, from the end back, so that no workgroup needs the whole count.
#include "lines.wgsl"
#include "lookback.wgsl"

var<workgroup> packing: array<u32, THREADS * VECTOR>;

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
    // How many of the run's kept elements come before each of its steps, and last how many there are.
    before_step: array<u32, DEPTH + 1u>,
    // How many of a step's come before the thread's vector.
    in_step: array<u32, DEPTH>,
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
        ranks.in_step[k] = extractBits(earlier[k / 2u], k % 2u * 16u, 16u);
        ranks.before_step[k + 1u] = ranks.before_step[k] + extractBits(totals[k / 2u], k % 2u * 16u, 16u);
    }
    return ranks;
}

fn store_at(place: u32, value: Value, exists: bool) {
    if exists & (seat.lines.end > 0) & (place < params.settings.size) {
        out_store_raw_at(out_entry(seat.index, place), EVERYTHING, out_pack(array(value)));
    }
}

// Each lane gets every LANES-th of the elements that its run keeps in a step.
fn packed(elements: array<Value, VECTOR>, kept: u32, rank: u32) -> array<Value, VECTOR> {
    let first = (thread - lane()) * VECTOR;
    var moved: array<Value, VECTOR>;
    for (var w = 0u; w < OUT_ELEMENT_WORDS; w++) {
        for (var i = 0u; i < VECTOR; i++) {
            if (kept & (1u << i)) != 0u {
                packing[first + rank + countOneBits(kept % (1u << i))] = elements[i][w];
            }
        }
        workgroupBarrier();
        for (var i = 0u; i < VECTOR; i++) {
            moved[i][w] = packing[first + i * LANES + lane()];
        }
        workgroupBarrier();
    }
    return moved;
}

// Where the zeros start that stand for all that is dropped before a step, given how many are kept.
fn first_zero(step: u32, kept: u32) -> u32 {
    let elements = params.settings.elements;
    return elements - min(position_at(min(step, step_count())), elements) + kept;
}

fn run(group: u32) {
    if SLICED {
        take_seat_in_turn();
    } else {
        take_seat(team_in(group));
    }
    let kept = kept_elements();
    for (var k = 0u; k < DEPTH; k++) {
        tile[k] = values_load(index_of(k));
    }
    let ranks = rank_in_run(kept);
    let runs = gather_runs(State(ranks.before_step[DEPTH], 0u, 0u, 0u));
    var before = 0u;
    var total = 0u;
    for (var r = 0u; r < RUNS; r++) {
        before += select(0u, runs[r].x, r < own_run());
        total += runs[r].x;
    }
    var earlier = 0u;
    if SLICED {
        earlier = look_back(State(total, 0u, 0u, 0u)).x;
        before += earlier;
        total += earlier;
    }
    if is_leader() & (seat.lines.end > 0) & (!SLICED | (seat.slice + 1u == params.axes[SLICE_AXIS].count)) {
        found_store(seat.index, EVERYTHING, array(Value(total, 0u, 0u, 0u)));
    }
    if OUT_ACCESS != ABSENT {
        for (var k = 0u; k < DEPTH; k++) {
            if VALUES_ACCESS == ABSENT {
                for (var i = 0u; i < VECTOR; i++) {
                    tile[k][i] = Value(position_of(k * VECTOR + i), 0u, 0u, 0u);
                }
            }
            let elements = packed(tile[k], kept >> (k * VECTOR), ranks.in_step[k]);
            for (var i = 0u; i < VECTOR; i++) {
                let rank = ranks.before_step[k] + i * LANES + lane();
                store_at(before + rank, elements[i], rank < ranks.before_step[k + 1u]);
            }
        }
        let end = min(first_zero(first_step, earlier), params.settings.size);
        for (var place = first_zero(first_step + TEAM * DEPTH, total) + thread % TEAM; place < end; place += TEAM) {
            store_at(place, Value(), true);
        }
    }
}
