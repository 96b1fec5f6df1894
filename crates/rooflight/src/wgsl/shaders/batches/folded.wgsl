// For any fold: each element meets once all that comes before its batch.
#include "batches/gathered.wgsl"
#include "batches/states.wgsl"

fn gathered(earlier: State, later: State) -> State {
    return fold_combine(earlier, later);
}

fn close_batches(line: u32, carry: Carry, total: State) {
    for (var b = 0u; b < BATCHES; b++) {
        let before = fold_combine(carry.before, before_batch[b]);
        for (var e = 0u; e < BATCH; e++) {
            const j = b * BATCH + e;
            hold(line, j, fold_finish(fold_combine(before, held(line, j)), 1.0));
        }
    }
}
