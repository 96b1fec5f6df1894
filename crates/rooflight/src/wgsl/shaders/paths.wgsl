// Simulations. A thread owns one path, with the state in its registers. Unless they have many draws, it takes four
// steps at a time, so that it uses every word of its Philox blocks.
#include "listing.wgsl"
#include "powers.wgsl"
#include "tables.wgsl"

alias Inputs = array<Value, INPUTS>;

var<private> path: Index;
// The state, the index, the normals, the uniforms and the mixed normals.
var<private> current: Inputs;
const FIRST_NORMAL = STATE_SIZE + 1u;

fn take_state(state: array<Value, STATE_SIZE>) {
    for (var i = 0u; i < STATE_SIZE; i++) {
        current[i] = state[i];
    }
}

fn store_results(time: u32) {
    let results = results_of(current);
    var index = path;
    index[TIME_AXIS] = time;
    for (var i = 0u; i < RESULTS; i++) {
        index[RESULT_AXIS] = i;
        out_store(index, EVERYTHING, array(results[i]));
    }
}

// Element `number` of some blocks, counted from the first draw of step `first`. A step has `count` draws.
fn drawn(block: vec4f, next: vec4f, number: u32, first: u32, count: u32) -> Value {
    if STEPS_AT_ONCE == 4u {
        return of_float(block[number % 4u]);
    } else {
        let place = number % 4u + first * count % 4u;
        let holder = select(block, next, place >= 4u);
        let pair = select(holder.xy, holder.zw, (place & 2u) != 0u);
        return of_float(select(pair.x, pair.y, (place & 1u) != 0u));
    }
}

// The loop over groups stays rolled, or a large matrix would take minutes to compile.
fn mix_normals() {
    var sums: array<vec4f, MIXED_GROUPS + 1u>;
    for (var group = params.zero; group < MIXED_GROUPS; group++) {
        var sum: vec4f;
        for (var n = 0u; n < NORMALS; n++) {
            let at = 4u * (n * MIXED_GROUPS + group);
            let weights = vec4f(table_cell(at), table_cell(at + 1u), table_cell(at + 2u), table_cell(at + 3u));
            sum += weights * as_float(current[FIRST_NORMAL + n]);
        }
        sums[group] = sum;
    }
    for (var row = 0u; row < MIXED; row++) {
        current[FIRST_NORMAL + NORMALS + UNIFORMS + row] = of_float(sums[row / 4u][row % 4u]);
    }
}

// Takes the step of this index, whose draws are in place.
fn advance(index: u32) {
    current[STATE_SIZE] = of_float(f32(index));
    if MIXED > 0u {
        mix_normals();
    }
    take_state(next_state(current));
    if YIELDS_TRAJECTORIES {
        store_results(index + 1u - params.settings.start);
    }
}

fn take_steps(first: u32, stream: Integer) {
    // Each has a block to spare, which no step picks.
    var normals: array<vec4f, NORMAL_BLOCKS + 1u>;
    var uniforms: array<vec4f, UNIFORM_BLOCKS + 1u>;
    for (var n = 0u; n < NORMAL_BLOCKS; n++) {
        normals[n] = rl_normals(rl_philox(params.settings.seed, stream, Integer(first * NORMALS / 4u + n, 0u)));
    }
    for (var n = 0u; n < UNIFORM_BLOCKS; n++) {
        let block = Integer(first * UNIFORMS / 4u + n, FIRST_UNIFORM_BLOCKS);
        uniforms[n] = rl_uniforms(rl_philox(params.settings.seed, stream, block), F32.digits, true);
    }
    for (var k = 0u; k < STEPS_AT_ONCE; k++) {
        if first + k < params.settings.end {
            for (var n = 0u; n < NORMALS; n++) {
                const AT = k * NORMALS + n;
                current[FIRST_NORMAL + n] = drawn(normals[AT / 4u], normals[AT / 4u + 1u], AT, first, NORMALS);
            }
            for (var n = 0u; n < UNIFORMS; n++) {
                const AT = k * UNIFORMS + n;
                current[FIRST_NORMAL + NORMALS + n] = drawn(uniforms[AT / 4u], uniforms[AT / 4u + 1u], AT, first, UNIFORMS);
            }
            advance(first + k);
        }
    }
}

// A uniform of this path's Sobol point.
fn coordinate(dimension: u32, point: u32) -> f32 {
    var fraction = 0u;
    var rest = point;
    for (var digit = 0u; digit < POINT_DIGITS; digit++) {
        let entry = (dimension * POINT_DIGITS + digit) * POINT_BASE + rest % POINT_BASE;
        fraction ^= points_raw_at(params.operands[POINTS_SLOT].origin + entry)[0];
        rest /= POINT_BASE;
    }
    return rl_uniforms(vec4u(fraction), F32.digits, true).x;
}

fn take_sobol_step(index: u32, point: u32) {
    let dimension = (index - params.settings.start) * (NORMALS + UNIFORMS);
    for (var n = 0u; n < NORMALS; n++) {
        current[FIRST_NORMAL + n] = of_float(float_ndtri(coordinate(dimension + n, point)));
    }
    for (var n = 0u; n < UNIFORMS; n++) {
        current[FIRST_NORMAL + NORMALS + n] = of_float(coordinate(dimension + NORMALS + n, point));
    }
    advance(index);
}

fn simulate() {
    var cell = path;
    if HAS_STARTS || params.settings.start > 0u {
        for (var i = 0u; i < STATE_SIZE; i++) {
            cell[STATE_AXIS] = i;
            current[i] = carried_load(cell)[0];
        }
    }
    if params.settings.start == 0u {
        take_state(first_state(current));
        if YIELDS_TRAJECTORIES {
            store_results(0u);
        }
    }
    let stream = integer_add(params.settings.first, Integer(path[0], 0u), U64);
    for (var first = params.settings.start; first < params.settings.end; first += STEPS_AT_ONCE) {
        if SOBOL {
            take_sobol_step(first, stream.x);
        } else {
            take_steps(first, stream);
        }
    }
    for (var i = 0u; i < STATE_SIZE; i++) {
        cell[STATE_AXIS] = i;
        carried_store(cell, EVERYTHING, array(current[i]));
    }
    if YIELDS_VALUES {
        store_results(0u);
    }
}

fn run(group: u32) {
    path[0] = group * THREADS + thread;
    let exists = path[0] < params.points;
    if exists {
        simulate();
    }
    if YIELDS_MOMENTS {
        let results = results_of(current);
        for (var i = 0u; i < RESULTS; i++) {
            post_powers(group * RESULTS + i, array(as_float(results[i])), array(exists));
        }
    }
}
