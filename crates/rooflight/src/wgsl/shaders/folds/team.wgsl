// How the threads of a team combine their states, in an order that the team's shape fixes.
//
// The files of this folder are templates, of which the host makes a copy for each fold that a kernel has. A fold
// declares FOLD_WORDS, `fold_identity`, `fold_combine(earlier, later)` and `fold_finish`. For a reduction it also has
// `fold_lift`, for one line of the tile, and must commute. For a scan it has `fold_single`, for one element.
// `fold_lanes(own, levels)` combines the states of each `1 << levels` lanes. Most folds have it from butterfly.wgsl.

fn fold_runs(states: array<State, RUNS>) -> State {
    var tree: array<State, 2u * RUNS - 1u>;
    for (var r = 0u; r < RUNS; r++) {
        tree[r] = states[r];
    }
    for (var n = 1u; n < RUNS; n++) {
        tree[RUNS + n - 1u] = fold_combine(tree[2u * n - 2u], tree[2u * n - 1u]);
    }
    return tree[2u * RUNS - 2u];
}

// In every thread of the team.
fn fold_team(own: State) -> State {
    let of_run = fold_lanes(own, LANE_BITS);
    if (RUNS > 2u) & (RUNS <= LANES) {
        return fold_lanes(deal_runs(of_run), RUN_BITS);
    } else {
        return fold_runs(gather_runs(of_run));
    }
}
