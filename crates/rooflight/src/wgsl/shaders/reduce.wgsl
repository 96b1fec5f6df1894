// Reductions, in one pass over x. See lines.wgsl for who owns what; here a slice is several tiles long.
// A line of several slices leaves their states, which are then the input of this same kernel.
#include "tile_load.wgsl" as x

fn state_of_tile(line: u32) -> State {
    if X_TYPE.kind == OPAQUE {
        var state = select(fold_identity(), held(line, 0u), holds(0u));
        for (var j = 1u; j < HELD; j++) {
            state = fold_combine(state, select(fold_identity(), held(line, j), holds(j)));
        }
        return state;
    } else {
        return fold_lift(line);
    }
}

fn run(group: u32) {
    if !find_seat(group) {
        return;
    }
    first_step *= params.settings.rounds;
    var states: States;
    for (var line = 0u; line < LINES; line++) {
        states[line] = fold_identity();
    }
    for (var left = select(params.settings.rounds, tile_count(), LISTED); left > 0u; left--) {
        x_load_tile();
        for (var line = 0u; line < LINES; line++) {
            states[line] = fold_combine(states[line], state_of_tile(line));
        }
        first_step += TEAM * DEPTH;
    }
    for (var line = 0u; line < LINES; line++) {
        states[line] = fold_team(states[line]);
    }
    if is_leader() {
        if OUT_TYPE.kind != OPAQUE {
            for (var line = 0u; line < LINES; line++) {
                states[line] = fold_finish(states[line], select(params.settings.divisor, f32(part.detail), LISTED));
            }
        }
        out_store_raw_at(out_entry(seat.index, part.segment), seat.lines, out_pack(states));
    }
}
