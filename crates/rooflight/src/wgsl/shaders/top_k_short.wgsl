// The best few of each row, by one thread, which passes candidates down a sorted list of LISTED in its registers.
// Unless GROUP is 0, the peaks of groups of so many vectors go first, and then only the elements of the best k groups.
#include "chosen.wgsl"

alias List = array<Candidate, LISTED>;

var<private> best: List;

fn clear_list() {
    for (var place = 0u; place < LISTED; place++) {
        best[place] = NO_CANDIDATE;
    }
}

// Before the first place that it `passes`.
fn insert(own: Candidate, passes: array<bool, LISTED>) {
    for (var back = 1u; back < LISTED; back++) {
        const PLACE = LISTED - back;
        best[PLACE] = select(best[PLACE], select(own, best[PLACE - 1u], passes[PLACE - 1u]), passes[PLACE]);
    }
    best[0] = select(best[0], own, passes[0]);
}

// Its index is the highest yet, and counts those before it. So it passes only worse grades, and places that are empty.
fn insert_next(own: Candidate) {
    var passes: array<bool, LISTED>;
    for (var place = 0u; place < LISTED; place++) {
        passes[place] = has_better_grade(own, best[place]) | (own.x <= place);
    }
    insert(own, passes);
}

fn insert_any(own: Candidate) {
    var passes: array<bool, LISTED>;
    for (var place = 0u; place < LISTED; place++) {
        passes[place] = precedes(own, best[place]);
    }
    insert(own, passes);
}

// A list moves up to be read, since a varying index would put it in memory.
fn after_first(list: List) -> List {
    var moved = list;
    for (var place = 1u; place < LISTED; place++) {
        moved[place - 1u] = list[place];
    }
    return moved;
}

fn candidate_if_any(value: Value, index: u32) -> Candidate {
    return select(NO_CANDIDATE, candidate_of(value, index), index < row_length());
}

fn list_elements(row: Index) {
    var next = vector_at(row, 0u);
    for (var start = 0u; start < row_length(); start += X_VECTOR) {
        let values = x_unpack(next);
        next = vector_at(row, start + X_VECTOR);
        for (var i = 0u; i < X_VECTOR; i++) {
            insert_next(candidate_if_any(values[i], start + i));
        }
    }
}

const GROUP_LENGTH = max(GROUP, 1u) * X_VECTOR;

alias Group = array<x_Raw, GROUP_LENGTH / X_VECTOR>;

fn group_at(row: Index, number: u32) -> Group {
    var raws: Group;
    for (var k = 0u; k < GROUP; k++) {
        raws[k] = vector_at(row, number * GROUP_LENGTH + k * X_VECTOR);
    }
    return raws;
}

fn list_peaks(row: Index) {
    var next = group_at(row, 0u);
    for (var number = 0u; number * GROUP_LENGTH < row_length(); number++) {
        let raws = next;
        next = group_at(row, number + 1u);
        var peak = NO_CANDIDATE;
        for (var k = 0u; k < GROUP; k++) {
            peak = better_of(peak, peak_of(x_unpack(raws[k]), number * GROUP_LENGTH + k * X_VECTOR));
        }
        insert_next(Candidate(number, peak.yz));
    }
}

fn list_best_groups(row: Index) {
    var groups = best;
    clear_list();
    var next = group_at(row, groups[0].x);
    for (var rank = 0u; rank < params.settings.k; rank++) {
        let start = groups[0].x * GROUP_LENGTH;
        let raws = next;
        groups = after_first(groups);
        next = group_at(row, groups[0].x);
        for (var k = 0u; k < GROUP; k++) {
            let values = x_unpack(raws[k]);
            for (var i = 0u; i < X_VECTOR; i++) {
                insert_any(candidate_if_any(values[i], start + k * X_VECTOR + i));
            }
        }
    }
}

fn run(group: u32) {
    let number = group * THREADS + thread;
    if number >= params.points {
        return;
    }
    let row = locate(number);
    clear_list();
    if GROUP == 0u {
        list_elements(row);
    } else {
        list_peaks(row);
        list_best_groups(row);
    }
    for (var rank = 0u; rank < params.settings.k; rank++) {
        choose(row, rank, best[0]);
        best = after_first(best);
    }
}
