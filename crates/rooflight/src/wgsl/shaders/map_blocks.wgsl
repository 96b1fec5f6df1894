// Elementwise expressions of which some input is transposed, in one pass. A thread owns a square of VECTOR by VECTOR.
// It loads that input down the square and the rest along it, so the square is turned in registers, at no cost.
// A workgroup's squares form a larger one, so that it uses whole cache lines both ways.
#include "program.wgsl"

const DOWN = RANK - 2u;
const ALONG = RANK - 1u;

// Where an operand's `n`th vector of the square starts.
fn start_of(corner: Index, vector_axis: u32, n: u32) -> Index {
    var index = corner;
    index[DOWN] += select(n, 0u, vector_axis == DOWN);
    index[ALONG] += select(n, 0u, vector_axis == ALONG);
    return index;
}

fn run(group: u32) {
    var corner = locate(group);
    corner[DOWN] = (corner[DOWN] * SIDE + thread / SIDE) * VECTOR;
    corner[ALONG] = (corner[ALONG] * SIDE + thread % SIDE) * VECTOR;
    if corner[DOWN] >= params.axes[DOWN].extent || corner[ALONG] >= params.axes[ALONG].extent {
        return;
    }

    var square: array<Vectors, VECTOR>;
    for (var n = 0u; n < VECTOR; n++) {
#each square[n][INPUT_NUMBER] = input_load(start_of(corner, INPUT_VECTOR_AXIS, n));
    }
    for (var row = 0u; row < VECTOR; row++) {
        var vectors = square[row];
        for (var column = 0u; column < VECTOR; column++) {
#each if INPUT_VECTOR_AXIS == DOWN { vectors[INPUT_NUMBER][column] = square[column][INPUT_NUMBER][row]; }
        }
        let results = evaluate_vectors(vectors);
        let index = start_of(corner, ALONG, row);
        if index[DOWN] < params.axes[DOWN].extent {
            out_store(index, span_at(index[ALONG], params.axes[ALONG].extent), results);
        }
    }
}
