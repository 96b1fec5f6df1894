// Elementwise expressions, in one pass. A thread owns one vector, which is enough to keep memory busy.
// Vectors are cut where the output is aligned, so that only loads are ever shifted.
#include "program.wgsl"

const ALONG = RANK - 1u;

fn run(group: u32) {
    let point = group * THREADS + thread;
    if point >= params.points {
        return;
    }
    var index = locate(point);
    index[ALONG] *= VECTOR;
    index[ALONG] -= out_lead(index);

    let a = a_load(index);
    let b = b_load(index);
    let c = c_load(index);
    var results: array<Value, VECTOR>;
    for (var i = 0u; i < VECTOR; i++) {
        results[i] = evaluate(a[i], b[i], c[i]);
    }
    out_store(index, span_at(index[ALONG], params.axes[ALONG].extent), results);
}
