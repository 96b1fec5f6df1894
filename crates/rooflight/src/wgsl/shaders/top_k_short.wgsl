// The best few of each row, by one thread, which passes each element down a sorted list of LISTED in its registers.
#include "chosen.wgsl"

fn run(group: u32) {
    let number = group * THREADS + thread;
    if number >= params.points {
        return;
    }
    let row = locate(number);
    var best: array<Candidate, LISTED>;
    for (var place = 0u; place < LISTED; place++) {
        best[place] = NO_CANDIDATE;
    }
    var next = vector_at(row, 0u);
    for (var start = 0u; start < row_length(); start += X_VECTOR) {
        let values = x_unpack(next);
        next = vector_at(row, start + X_VECTOR);
        for (var i = 0u; i < X_VECTOR; i++) {
            let own = select(NO_CANDIDATE, candidate_of(values[i], start + i), start + i < row_length());
            // Its index is the highest yet, so it passes only worse grades, and places that are still empty.
            var passes: array<bool, LISTED>;
            for (var place = 0u; place < LISTED; place++) {
                passes[place] = has_better_grade(own, best[place]) | (start + i <= place);
            }
            for (var back = 1u; back < LISTED; back++) {
                const PLACE = LISTED - back;
                best[PLACE] = select(best[PLACE], select(own, best[PLACE - 1u], passes[PLACE - 1u]), passes[PLACE]);
            }
            best[0] = select(best[0], own, passes[0]);
        }
    }
    // The list moves up, since a varying index would put it in memory.
    for (var rank = 0u; rank < params.settings.k; rank++) {
        choose(row, rank, best[0].x);
        for (var place = 1u; place < LISTED; place++) {
            best[place - 1u] = best[place];
        }
    }
}
