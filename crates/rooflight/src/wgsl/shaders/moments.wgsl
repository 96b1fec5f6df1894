// The moments of an expression's values, in one pass. A thread holds every THREADS-th of its workgroup's vectors.
#include "powers.wgsl"
#include "program.wgsl"

// The last axis is that of the sums.
const ALONG = RANK - 2u;

fn run(group: u32) {
    var values: array<f32, HELD>;
    var present: array<bool, HELD>;
    for (var k = 0u; k < DEPTH; k++) {
        let point = (group * DEPTH + k) * THREADS + thread;
        var index = locate(min(point, params.points - 1u));
        index[ALONG] *= VECTOR;
        let vector = evaluate_vectors(load_vectors(index));
        for (var i = 0u; i < VECTOR; i++) {
            values[k * VECTOR + i] = as_float(vector[i]);
            present[k * VECTOR + i] = (point < params.points) & (index[ALONG] + i < params.axes[ALONG].extent);
        }
    }
    post_powers(group, values, present);
}
