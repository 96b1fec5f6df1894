// What every kernel is told, and how a number becomes an index.
//
// A kernel works in a space of RANK axes, along each of which every operand has a stride. It declares
// `fn run(group: u32)`. The host declares its `Settings`, with the names under which it writes them.
#include "rooflight.wgsl"
#include "types.wgsl"

alias Index = array<u32, RANK>;

struct Axis {
    extent: u32,
    // The steps in which the work goes along it: elements, vectors or blocks. The rest divides by this count.
    count: u32,
    multiplier: u32,
    shift: u32,
}

// Offsets are in elements from the start of a binding. Negative strides wrap.
struct Placement {
    origin: u32,
    // Of a count, which has no binding: the high word of its origin.
    last_unit: u32,
    // Only of a binding that ends within a unit.
    last_cell: u32,
    // The stride along its entries, if it has any.
    entry_stride: u32,
    strides: array<vec4u, (RANK + 3u) / 4u>,
}

struct Params {
    // No compiler can know that this is 0. See `pinned`.
    zero: u32,
    groups: u32,
    grid_width: u32,
    // The product of the counts of the first WALKED axes.
    points: u32,
    axes: array<Axis, RANK>,
    operands: array<Placement, OPERANDS>,
    // Those of a program, two in each, low word first.
    scalars: array<vec4u, SCALAR_PAIRS>,
    settings: Settings,
}

@group(0) @binding(0) var<uniform> params: Params;

var<private> thread: u32;

fn scalar(slot: u32) -> Value {
    let pair = params.scalars[slot / 2u];
    return select(pair, pair.zwzw, slot % 2u == 1u);
}

// A dimension of the grid holds only 65,535 workgroups, so they come in rows, of which the last may overshoot.
fn run_group(id: vec3u) {
    let group = id.y * params.grid_width + id.x;
    if group < params.groups {
        run(select(group, params.groups - 1u - group, BACKWARDS));
    }
}

// For a number below 2^31.
fn over_count(number: u32, axis: Axis) -> u32 {
    return (rl_detail_multiply_wide(number, axis.multiplier).y + number) >> axis.shift;
}

// The steps along the first WALKED axes, of a point counted in row-major order.
fn locate(point: u32) -> Index {
    var index: Index;
    var rest = point;
    for (var inner = 1u; inner < WALKED; inner++) {
        const axis = WALKED - inner;
        let outer = over_count(rest, params.axes[axis]);
        index[axis] = rest - outer * params.axes[axis].count;
        rest = outer;
    }
    if WALKED > 0u {
        index[0] = rest;
    }
    return index;
}
