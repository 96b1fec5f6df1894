// Simulations. A thread owns one path, with the state in its registers. It takes four steps at a time, so that it
// uses every word of its Philox blocks.
#include "listing.wgsl"
#include "powers.wgsl"

alias Inputs = array<Value, INPUTS>;

var<private> path: Index;
// The state, the index, the normals and the uniforms.
var<private> current: Inputs;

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

fn take_steps(first: u32, stream: Integer) {
    var draws: array<vec4f, NORMALS + UNIFORMS + 1u>;
    for (var n = 0u; n < NORMALS; n++) {
        draws[n] = rl_normals(rl_philox(params.settings.seed, stream, Integer(first / 4u * NORMALS + n, 0u)));
    }
    for (var n = 0u; n < UNIFORMS; n++) {
        let block = Integer(first / 4u * UNIFORMS + n, UNIFORM_BLOCKS);
        draws[NORMALS + n] = rl_uniforms(rl_philox(params.settings.seed, stream, block), F32.digits, true);
    }
    for (var k = 0u; k < 4u; k++) {
        if first + k < params.settings.end {
            current[STATE_SIZE] = of_float(f32(first + k));
            for (var n = 0u; n < NORMALS; n++) {
                current[STATE_SIZE + 1u + n] = of_float(draws[(k * NORMALS + n) / 4u][(k * NORMALS + n) % 4u]);
            }
            for (var n = 0u; n < UNIFORMS; n++) {
                const ELEMENT = 4u * NORMALS + k * UNIFORMS + n;
                current[STATE_SIZE + 1u + NORMALS + n] = of_float(draws[ELEMENT / 4u][ELEMENT % 4u]);
            }
            take_state(next_state(current));
            if YIELDS_TRAJECTORIES {
                store_results(first + k + 1u - params.settings.start);
            }
        }
    }
}

fn simulate() {
    var cell = path;
    if params.settings.start == 0u {
        take_state(first_state(current));
        if YIELDS_TRAJECTORIES {
            store_results(0u);
        }
    } else {
        for (var i = 0u; i < STATE_SIZE; i++) {
            cell[STATE_AXIS] = i;
            current[i] = carried_load(cell)[0];
        }
    }
    let stream = integer_add(params.settings.first, Integer(path[0], 0u), U64);
    for (var first = params.settings.start; first < params.settings.end; first += 4u) {
        take_steps(first, stream);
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
