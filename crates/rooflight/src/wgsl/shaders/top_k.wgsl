// The best k of each row, by one workgroup. plan/top_k.rs gives the method.
//
// If it is LISTED, earlier dispatches have chosen k groups of GROUP vectors, and left their peaks and their numbers,
// the worst last. Otherwise every element is a candidate. Only results that are RANKED are sorted any further than that.
#include "chosen.wgsl"
#include "selection.wgsl"

const GROUP_LENGTH = GROUP * X_VECTOR;

var<private> own_row: Index;

fn listed_group(place: u32) -> u32 {
    return numbers_raw_at(numbers_entry(own_row, place))[0];
}

fn visit_all(task: u32) {
    let vectors = select((row_length() - 1u) / X_VECTOR + 1u, params.settings.k * GROUP, LISTED);
    // Every thread takes as many turns, or FXC would think that they differ in `task` afterwards.
    for (var first = 0u; first < vectors; first += LOADS * THREADS) {
        var starts: array<u32, LOADS>;
        var raws: array<x_Raw, LOADS>;
        for (var k = 0u; k < LOADS; k++) {
            let vector = first + k * THREADS + thread;
            var start = vector * X_VECTOR;
            if LISTED {
                start = listed_group(min(vector, vectors - 1u) / GROUP) * GROUP_LENGTH + vector % GROUP * X_VECTOR;
            }
            starts[k] = select(row_length(), start, vector < vectors);
            raws[k] = vector_at(own_row, start);
        }
        for (var k = 0u; k < LOADS; k++) {
            let values = x_unpack(raws[k]);
            for (var i = 0u; i < X_VECTOR; i++) {
                if starts[k] + i < row_length() {
                    visit(task, candidate_of(values[i], starts[k] + i));
                }
            }
        }
    }
}

fn run(group: u32) {
    own_row = locate(group);
    let k = params.settings.k;
    var limit = NO_CANDIDATE;
    if LISTED {
        // Each listed group has an element that is within this.
        let peak = grades_unpack(grades_raw_at(grades_entry(own_row, k - 1u)))[0];
        limit = Candidate((listed_group(k - 1u) + 1u) * GROUP_LENGTH - 1u, peak.xy);
    }
    // Where the shelf has no room for k, each round goes on from the last one's end.
    var first = Candidate();
    for (var done = 0u; done < k; done += params.settings.in_round) {
        let wanted = min(k - done, params.settings.in_round);
        let most = select(wanted, params.settings.most_kept, RANKED);
        let count = gather_best(first, limit, wanted, most, (LISTED & (k - done <= most)) | (row_length() - done <= most));
        if RANKED {
            sort_kept(count);
        } else {
            put_worst_last(count);
        }
        for (var rank = thread; rank < wanted; rank += THREADS) {
            choose(own_row, done + rank, kept(rank));
        }
        first = agreed(kept(wanted - 1u)) + Candidate(1u, 0u, 0u);
    }
}
