// Who owns which elements, in the kernels that work along lines.
//
// A line is cut into slices, each of which belongs to a team of TEAM threads in one workgroup. A team is RUNS
// runs of LANES threads, and each thread holds a tile of DEPTH vectors.
//
// - In rows, vectors lie along the line, and a thread holds every LANES-th vector of its run.
// - In COLUMNS, vectors lie across the lines, and a thread holds DEPTH neighbouring elements of each of VECTOR
//   lines. ACROSS teams work side by side, with their threads interleaved.
//
// Either way a thread holds HELD elements of each of LINES lines, in BATCHES batches of neighbours, so that one
// kernel serves both. In rows the cut depends on the line's length and dtype alone, and not on the width of a
// subgroup: that is what gives a row the same bits in any batch.
//
// The walked axes are the outer ones, then the slices' if there are several, then the one across. The line's own
// come last. A reduction may have more than one of those.
//
// With offsets, what a team takes for its line is a part of one, from a list. See worklists.wgsl.
#include "part.wgsl"
#include "team.wgsl"

const ALONG = RANK - 1u;
const TEAMS = THREADS / (TEAM * ACROSS);
// The elements of a line in one step, which is a vector in rows and an element in columns.
const PER_STEP = VECTOR / LINES;

// A state for each of a thread's lines, in the form in which operands hold them.
alias States = array<Value, LINES>;
alias Tile = array<array<Value, VECTOR>, DEPTH>;

struct Seat {
    // Of the thread's first line, at its start.
    index: Index,
    slice: u32,
    // Which of its LINES lines exist.
    lines: Span,
}

var<private> seat: Seat;
// All zeros, unless it is LISTED.
var<private> part: Part;
// The first step of the team's tile.
var<private> first_step: u32;
var<private> tile: Tile;
// How many of its line's elements each vector of the tile has.
var<private> present: array<u32, DEPTH>;

fn lane() -> u32 {
    return thread / ACROSS % LANES;
}

fn own_run() -> u32 {
    return thread / (ACROSS * LANES) % RUNS;
}

// FXC must see that a workgroup's only team is the same in all its threads.
fn team_in(group: u32) -> u32 {
    if TEAMS == 1u {
        return group;
    }
    return group * TEAMS + thread / (TEAM * ACROSS);
}

// Spare teams repeat the last one's work but store nothing, since every thread must reach every barrier.
fn take_seat(team: u32) {
    seat.index = locate(min(team, params.points - 1u));
    seat.slice = select(0u, seat.index[SLICE_AXIS], SLICED);
    seat.lines = Span(0, i32(team < params.points) * i32(LINES));
    if COLUMNS {
        let column = (seat.index[VECTOR_AXIS] * ACROSS + thread % ACROSS) * VECTOR;
        let width = params.axes[VECTOR_AXIS].extent;
        seat.index[VECTOR_AXIS] = select(0u, column, column < width);
        seat.lines.end = min(seat.lines.end, i32(width - column));
    }
    first_step = seat.slice * TEAM * DEPTH;
}

fn step_of(k: u32) -> u32 {
    return first_step + own_run() * LANES * DEPTH + select(k * LANES + lane(), lane() * DEPTH + k, COLUMNS);
}

// The steps in a whole line.
fn step_count() -> u32 {
    if LISTED {
        return (part.length + PER_STEP - 1u) / PER_STEP;
    }
    var count = 1u;
    for (var n = 0u; n < LINE_AXES; n++) {
        count *= params.axes[ALONG - n].count;
    }
    return count;
}

fn tile_count() -> u32 {
    return (step_count() + TEAM * DEPTH - 1u) / (TEAM * DEPTH);
}

// Along the last axis.
fn line_end() -> u32 {
    return select(params.axes[ALONG].extent, part.start + part.length, LISTED);
}

fn index_at(step: u32) -> Index {
    var index = seat.index;
    var rest = step;
    for (var n = 1u; n < LINE_AXES; n++) {
        const axis = RANK - n;
        let outer = over_count(rest, params.axes[axis]);
        index[axis] = rest - outer * params.axes[axis].count;
        rest = outer;
    }
    index[WALKED] = rest;
    index[ALONG] = part.start + index[ALONG] * PER_STEP;
    return index;
}

// Where to load the `k`th vector. Past its end a line repeats its last step, which costs no traffic.
fn index_of(k: u32) -> Index {
    return index_at(select(step_of(k), min(step_of(k), step_count() - 1u), RAGGED));
}

fn present_in(k: u32) -> u32 {
    let within = min(line_end() - index_of(k)[ALONG], PER_STEP);
    return select(0u, within, step_of(k) < step_count());
}

fn count_present() {
    if RAGGED {
        for (var k = 0u; k < DEPTH; k++) {
            present[k] = present_in(k);
        }
    }
}

// The thread's `j`th element of its `line`th line.
fn held(line: u32, j: u32) -> Value {
    return tile[j / PER_STEP][line + j % PER_STEP];
}

fn hold(line: u32, j: u32, value: Value) {
    tile[j / PER_STEP][line + j % PER_STEP] = value;
}

// Whether that element exists. If any of a thread's does, its first does.
fn holds(j: u32) -> bool {
    if RAGGED {
        return j % PER_STEP < present[j / PER_STEP];
    } else {
        return true;
    }
}

// Puts a float in the places past the line's end. Few vectors have any, so the rest pay one branch.
fn fill_absent(line: u32, bits: u32) {
    if RAGGED {
        for (var k = 0u; k < DEPTH; k++) {
            if present[k] < PER_STEP {
                for (var i = 0u; i < VECTOR; i++) {
                    const j = k * PER_STEP + i % PER_STEP;
                    if i < PER_STEP {
                        hold(line, j, of_float(or_bits(as_float(held(line, j)), bits, !holds(j))));
                    }
                }
            }
        }
    }
}

// Of one line's elements in the tile.
fn count_held() -> u32 {
    var count = 0u;
    for (var k = 0u; k < DEPTH; k++) {
        count += select(PER_STEP, present[k], RAGGED);
    }
    return count;
}

// The elements of the line before this step.
fn position_at(step: u32) -> u32 {
    if LINE_AXES > 1u {
        let along = params.axes[ALONG];
        return step * PER_STEP - over_count(step, along) * (along.count * PER_STEP - along.extent);
    } else {
        return step * PER_STEP;
    }
}

// The number along the line of the thread's `j`th element.
fn position_of(j: u32) -> u32 {
    return position_at(step_of(j / PER_STEP)) + j % PER_STEP;
}

// As a balanced tree, which keeps chains of rounding short.
fn sum_of(terms: array<f32, HELD>) -> f32 {
    var sums: array<f32, 2u * HELD - 1u>;
    for (var j = 0u; j < HELD; j++) {
        sums[j] = terms[j];
    }
    for (var n = 1u; n < HELD; n++) {
        sums[HELD + n - 1u] = sums[2u * n - 2u] + sums[2u * n - 1u];
    }
    return sums[2u * HELD - 2u];
}

fn sum_of_squares(terms: array<f32, HELD>) -> f32 {
    var sums: vec4f;
    for (var j = 0u; j < HELD; j++) {
        sums[j % 4u] = fma(terms[j], terms[j], sums[j % 4u]);
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
}

fn is_leader() -> bool {
    return thread / ACROSS % TEAM == 0u;
}
