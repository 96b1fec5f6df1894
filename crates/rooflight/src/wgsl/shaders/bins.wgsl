// bincount and histogram. A workgroup takes several tiles in turn, each of DEPTH vectors for a thread.
//
// No shader has the f64 in which edges are defined. So the host lists in `edges` the least element of each bin, as a key
// that is compared as an integer, and f32 only narrows down the search.
#include "casts.wgsl"
#include "counting.wgsl"

const ALONG = RANK - 1u;

fn search_edges(value: Value) -> u32 {
    var key = value.xy;
    var rough = as_float(value);
    if X_TYPE.kind == FLOAT {
        key = Integer(height(value.x), 0u);
    } else {
        rough = integer_to_float(key, X_TYPE, F32);
    }
    if is_below(key, params.settings.lowest, X_TYPE) | is_below(params.settings.highest, key, X_TYPE) {
        return NO_BIN;
    }
    let place = pinned(rough - params.settings.origin) * params.settings.scale;
    if abs(place - floor(place) - 0.5) < 0.5 - params.settings.margin {
        return u32(place);
    }
    let ends = clamp(place + vec2f(-params.settings.margin, params.settings.margin), vec2f(0.0), vec2f(0x1p31));
    var window = min(vec2u(ends), vec2u(params.settings.last_bin));
    while window.x < window.y {
        let middle = (window.x + window.y + 1u) / 2u;
        let edge = edges_unpack(edges_raw_at(edges_entry(Index(), middle)))[0].xy;
        window = select(vec2u(middle, window.y), vec2u(window.x, middle - 1u), is_below(key, edge, X_TYPE));
    }
    return window.x;
}

fn bin_of(value: Value) -> u32 {
    if EDGES_ACCESS == ABSENT {
        return select(value.x, NO_BIN, (X_SIZE == 8u) & (value.y != 0u));
    } else {
        return search_edges(value);
    }
}

fn count_tile(tile: u32) {
    var raws: array<x_Raw, DEPTH>;
    var present: array<u32, DEPTH>;
    for (var k = 0u; k < DEPTH; k++) {
        let point = (tile * DEPTH + k) * THREADS + thread;
        var index = locate(min(point, params.points - 1u));
        index[ALONG] *= VECTOR;
        raws[k] = x_raw(index);
        present[k] = select(0u, params.axes[ALONG].extent - index[ALONG], point < params.points);
    }
    var bins: array<u32, AT_ONCE>;
    for (var k = 0u; k < DEPTH; k++) {
        let values = x_unpack(raws[k]);
        for (var i = 0u; i < VECTOR; i++) {
            bins[k * VECTOR + i] = select(NO_BIN, bin_of(values[i]), i < present[k]);
        }
    }
    add_to_bins(bins, tile);
}

fn run(group: u32) {
    start_counting();
    for (var tile = group; tile < params.settings.tiles; tile += params.groups) {
        count_tile(tile);
    }
    finish_counting();
}
