// Elementwise expressions, in one pass. A thread owns one vector, which is enough to keep memory busy, or if
// arithmetic bounds the kernel and it is DEEP, every THREADS-th of its workgroup's.
// Vectors are cut where the output is aligned, so that only loads are ever shifted.
#include "program.wgsl"

const ALONG = RANK - 1u;

fn map_vector(point: u32) {
    var index = locate(point);
    index[ALONG] *= VECTOR;
    index[ALONG] -= out_lead(index);
    out_store(index, span_at(index[ALONG], params.axes[ALONG].extent), evaluate_vectors(load_vectors(index)));
}

fn run(group: u32) {
    if DEEP {
        let end = min((group + 1u) * params.settings.depth * THREADS, params.points);
        for (var point = group * params.settings.depth * THREADS + thread; point < end; point += THREADS) {
            map_vector(point);
        }
    } else if group * THREADS + thread < params.points {
        map_vector(group * THREADS + thread);
    }
}
