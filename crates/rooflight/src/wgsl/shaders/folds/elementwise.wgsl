// `fold_lift` for the folds in which the order makes no difference.
// They declare `fold_single`, the state of one element.

fn fold_lift(line: u32) -> State {
    var state = fold_identity();
    for (var j = 0u; j < HELD; j++) {
        state = fold_combine(state, select(fold_identity(), fold_single(held(line, j)), holds(j)));
    }
    return state;
}
