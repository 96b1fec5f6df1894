// Row programs. See lines.wgsl for who owns what.
//
// The host prints `load_early` and `run_stages`. A team that holds its whole row computes a tile of each value that a
// stage needs, folds some, and keeps others for later stages. A row of several slices takes a dispatch for each stage
// instead, which leaves the slices' states, and a last one that alone writes. Each starts from the inputs and from the
// states that have been merged.
#include "lines.wgsl"
#include "listing.wgsl"

// Where a causal row loads its `k`th vector. One with no key that the query sees is not read.
fn index_seen(k: u32, query: u32) -> Index {
    let last = i32(params.axes[ALONG].extent) - 1;
    let end = i32(query + params.settings.first_end);
    var index = index_of(k);
    let seen = min(max(i32(index[ALONG]), end - i32(params.settings.window)), end - 1);
    index[ALONG] = u32(clamp(seen, 0, last)) / VECTOR * VECTOR;
    return index;
}

// Where there are sums over rows, a team is BANDED: it takes the same slice of a band of rows, one in each turn.
// The sums leave registers for few such teams, so one that has room asks for its next row AHEAD of computing one.
fn run(group: u32) {
    let team = team_in(group);
    if BANDED {
        let slices = select(1u, params.axes[SLICE_AXIS].count, SLICED);
        let teams = params.settings.bands * slices;
        let first = select(params.points, team, team < teams);
        var next: Early;
        if AHEAD {
            take_seat(first);
            next = load_early();
        }
        for (var turn = 0u; turn < params.settings.turns; turn++) {
            let requested = next;
            take_seat(first + (turn + u32(AHEAD)) * teams);
            next = load_early();
            if AHEAD {
                take_seat(first + turn * teams);
                run_stages(requested);
            } else {
                run_stages(next);
            }
        }
        take_seat(first);
        store_sums(team / slices);
    } else {
        take_seat(team);
        run_stages(load_early());
    }
}
