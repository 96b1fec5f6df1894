// `fold_lanes`, two states at a time.

fn fold_lanes(own: State, levels: u32) -> State {
    var state = own;
    for (var bit = 0u; bit < LANE_BITS; bit++) {
        if bit < levels {
            state = fold_combine(state, from_partner(state, ACROSS << bit, FOLD_WORDS));
        }
    }
    return state;
}
