// Random fills. A workgroup owns THREADS * depth neighbouring vectors, and a thread every THREADS-th of them.
// Vectors are cut where the output is aligned. If that is not where the generator's blocks are, a vector STRADDLES
// one block more.
#include "generators.wgsl"

const ALONG = RANK - 1u;

struct Settings {
    key_and_stream: vec4u,
    // The block that the operand `element` counts from.
    first_block: Integer,
    depth: u32,
}

fn draw_vector(index: Index) -> array<Value, VECTOR> {
    let first = element_offset(index);
    let blocks_on = i32(first) >> 2u;
    let block = integer_add(params.settings.first_block, Integer(u32(blocks_on), u32(blocks_on >> 31u)), U64);
    var drawn: array<u32, 4u * BLOCKS + 3u>;
    for (var n = 0u; n < BLOCKS; n++) {
        let values = distributed(words_of(integer_add(block, Integer(n, 0u), U64), params.settings.key_and_stream));
        for (var i = 0u; i < 4u; i++) {
            drawn[4u * n + i] = values[i];
        }
    }
    var values: array<Value, VECTOR>;
    for (var i = 0u; i < VECTOR; i++) {
        let pair = select(vec2u(drawn[i], drawn[i + 1u]), vec2u(drawn[i + 2u], drawn[i + 3u]), STRADDLES & ((first & 2u) != 0u));
        values[i] = Value(select(pair.x, pair.y, STRADDLES & ((first & 1u) != 0u)), 0u, 0u, 0u);
    }
    return values;
}

fn run(group: u32) {
    let end = min((group + 1u) * params.settings.depth * THREADS, params.points);
    for (var point = group * params.settings.depth * THREADS + thread; point < end; point += THREADS) {
        var index = locate(point);
        index[ALONG] *= VECTOR;
        index[ALONG] -= out_lead(index);
        out_store(index, span_at(index[ALONG], params.axes[ALONG].extent), draw_vector(index));
    }
}
