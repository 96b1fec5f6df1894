// Scans. See lines.wgsl for who owns what, and scan_tree.wgsl for the order within a tile. A REVERSE scan cuts the line
// in the same places, and visits it from the end.
//
// A line of several tiles goes one of three ways:
// - One team MARCHES through it, and carries the state from tile to tile.
// - Its slices are CHAINED in one pass. See lookback.wgsl.
// - One pass MEASUREs the slices, this same kernel scans their states, and another pass APPLYs those.
//
// The first and the last build the same tree over the tiles of a row, and so give the same bits.
#include "lookback.wgsl"
#include "scan_tree.wgsl"
#include "tile_ahead.wgsl" as x
#include "tile_store.wgsl" as out

// The look-back meets slices in any order.
const_assert COMMUTES | !CHAINED;

// The state of a line on either side of a tile.
struct Carry {
    before: State,
    after: State,
}

var<private> carries: array<Carry, LINES>;
// At each level of the tree over a march's tiles, the total of the latest earlier half. The last is all before those.
var<private> behind: array<array<State, MARCH_LEVELS + 1u>, LINES>;

// Past the tree's top, a march is serial.
fn march_past(line: u32, number: u32, total: State) -> Carry {
    let path = select(number, ~number, REVERSE);
    var after = total;
    for (var level = 0u; level < MARCH_LEVELS; level++) {
        if (path & (1u << level)) != 0u {
            after = fold_combine(behind[line][level], after);
        } else {
            behind[line][level] = after;
        }
    }
    after = fold_combine(behind[line][MARCH_LEVELS], after);
    if (path + 1u) % (1u << MARCH_LEVELS) == 0u {
        behind[line][MARCH_LEVELS] = after;
    }
    return Carry(carries[line].after, after);
}

fn is_first_slice() -> bool {
    if LISTED {
        return (part.detail & select(OPENS_SEGMENT, CLOSES_SEGMENT, REVERSE)) != 0u;
    } else {
        return in_order(seat.slice, params.axes[SLICE_AXIS].count) == 0u;
    }
}

// From the scan of the slices' states.
fn load_carries() {
    let is_first = is_first_slice();
    var previous = seat.index;
    previous[SLICE_AXIS] += select(select(~0u, 1u, REVERSE), 0u, is_first);
    let before = states_load(previous);
    let after = states_load(seat.index);
    for (var line = 0u; line < LINES; line++) {
        carries[line] = Carry(select(before[line], fold_identity(), is_first), after[line]);
    }
}

// Chained slices are numbered in the order of the scan.
fn first_step_of(slice: u32) -> u32 {
    return in_order(slice, params.axes[SLICE_AXIS].count) * TEAM * DEPTH;
}

// One vector at a time, since the slice's own tile fills the registers: the hidden zero keeps the loop rolled.
// Only a row's last slice is ragged, but a reverse scan starts there.
fn total_of(slice: u32) -> State {
    let own = first_step;
    first_step = first_step_of(slice);
    var total = fold_identity();
    for (var left = DEPTH + params.zero; left > 0u; left--) {
        let values = x_load(index_of(left - 1u));
        let count = present_in(left - 1u);
        for (var i = 0u; i < VECTOR; i++) {
            total = fold_combine(total, element_state(values[i], i < count));
        }
    }
    first_step = own;
    return fold_team(total);
}

// The tile with this number in a march.
fn scan_tile(number: u32) {
    // No element's result depends on the element itself, so in place nothing else keeps its store behind its load.
    if EXCLUSIVE && !CHAINED {
        storageBarrier();
    }
    if APPLY {
        load_carries();
    }
    var totals: States;
    for (var line = 0u; line < LINES; line++) {
        if FAN {
            for (var j = 0u; j < HELD; j++) {
                hold(line, j, fold_finish(fold_combine(carries[line].before, fold_single(held(line, j))), 1.0));
            }
        } else {
            totals[line] = scan_tree(line);
            if CHAINED {
                carries[line].before = look_back(totals[line]);
            } else if MARCHES {
                carries[line] = march_past(line, number, totals[line]);
            }
            if STORES {
                close_batches(line, carries[line], totals[line]);
            }
        }
    }
    if STORES {
        out_store_tile();
    }
    if MEASURE {
        if is_leader() {
            states_store(seat.index, seat.lines, totals);
        }
    }
}

fn request_in_march(turn: u32, tiles: u32) {
    first_step = in_order(turn, tiles) * TEAM * DEPTH;
    request_tile();
}

fn run(group: u32) {
    if CHAINED {
        take_seat_in_turn();
        first_step = first_step_of(seat.slice);
    } else if !find_seat(group) {
        return;
    }
    for (var line = 0u; line < LINES; line++) {
        carries[line] = Carry(fold_identity(), fold_identity());
        behind[line][MARCH_LEVELS] = fold_identity();
        for (var level = 0u; level < MARCH_LEVELS; level++) {
            behind[line][level] = fold_identity();
        }
    }
    if MARCHES {
        let tiles = tile_count();
        if AHEAD {
            request_in_march(0u, tiles);
        }
        for (var done = 0u; done < tiles; done++) {
            if !AHEAD {
                request_in_march(done, tiles);
            }
            first_step = in_order(done, tiles) * TEAM * DEPTH;
            receive_tile();
            // The last tile is asked for twice: under a branch, the request was no faster than none.
            if AHEAD {
                request_in_march(min(done + 1u, tiles - 1u), tiles);
                first_step = in_order(done, tiles) * TEAM * DEPTH;
            }
            scan_tile(in_order(done, tiles));
        }
    } else {
        request_tile();
        receive_tile();
        scan_tile(0u);
    }
}
