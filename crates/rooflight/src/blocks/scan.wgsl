// A scan across a workgroup, with a state and an operator of your own. The operator must be associative, and need not
// commute. WGSL has no generics, so your shader declares them under these names:
//
//     struct rl_fold_State { ... }
//     fn rl_fold_combine(earlier: rl_fold_State, later: rl_fold_State) -> rl_fold_State { ... }
//
// For a second operator, add a copy of this text with another word in place of rl_fold. Each copy takes 256 states of
// workgroup memory.

struct rl_fold_Scanned {
    // Of the threads before this one. The first gets the identity.
    before: rl_fold_State,
    total: rl_fold_State,
}

var<workgroup> rl_detail_rl_fold_states: array<rl_fold_State, 256>;

// In a workgroup of one dimension, whose `size` is up to 256. `thread` is the local invocation index. Every thread must take
// part, in uniform control flow. The order is fixed: at each level of a binary tree, the total of the earlier half is put
// before each result of the later.
fn rl_fold_block_scan(identity: rl_fold_State, value: rl_fold_State, thread: u32, size: u32) -> rl_fold_Scanned {
    var running = value;
    rl_detail_rl_fold_states[thread] = running;
    for (var half = 1u; half < size; half *= 2u) {
        workgroupBarrier();
        if (thread & half) != 0u {
            running = rl_fold_combine(rl_detail_rl_fold_states[(thread & ~(half - 1u)) - 1u], running);
            rl_detail_rl_fold_states[thread] = running;
        }
    }
    workgroupBarrier();
    var scanned = rl_fold_Scanned(identity, rl_detail_rl_fold_states[size - 1u]);
    if thread > 0u {
        scanned.before = rl_detail_rl_fold_states[thread - 1u];
    }
    workgroupBarrier();
    return scanned;
}
