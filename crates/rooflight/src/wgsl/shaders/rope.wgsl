// Rotary embedding, in one pass. A thread owns two vectors of one token's features, in each of DEPTH heads: the
// tables are larger than the data they turn, so heads share one read of them.
// The host picks a vector that divides the pairs, and a depth that divides the heads.

// After the walked axes come these, and last the one along a vector.
const HEAD = RANK - 4u;
const SIDE = RANK - 3u;
const TABLE_ROW = RANK - 2u;

fn run(group: u32) {
    let point = group * THREADS + thread;
    if point >= params.points {
        return;
    }
    var index = locate(point);
    var heads: array<array<x_Raw, 2>, DEPTH>;
    for (var k = 0u; k < DEPTH; k++) {
        for (var side = 0u; side < 2u; side++) {
            index[HEAD] = k;
            index[SIDE] = side;
            heads[k][side] = x_raw(index);
        }
    }

    var unknown = 0u;
    if POSITIONS_ACCESS != ABSENT {
        // A negative position is extended to a row past any table.
        let position = positions_load(index)[0];
        let known = (position.y == 0u) & (position.x < params.settings.table_rows);
        index[TABLE_ROW] = select(0u, position.x, known);
        unknown = select(QUIET_NAN ^ params.zero, 0u, known);
    }
    // With an entry for each feature, the tables have two sides as x does.
    index[SIDE] = 0u;
    let first_cosines = cosines_load(index);
    let first_sines = sines_load(index);
    var cosines = array(first_cosines, first_cosines);
    var sines = array(first_sines, first_sines);
    if PER_FEATURE {
        index[SIDE] = 1u;
        cosines[1] = cosines_load(index);
        sines[1] = sines_load(index);
    }
    index[TABLE_ROW] = 0u;

    for (var k = 0u; k < DEPTH; k++) {
        var sides = array(x_unpack(heads[k][0]), x_unpack(heads[k][1]));
        for (var i = 0u; i < VECTOR; i++) {
            const FIRST = select(i, 2u * i, INTERLEAVED);
            const SECOND = select(VECTOR + i, 2u * i + 1u, INTERLEAVED);
            let a = as_float(sides[FIRST / VECTOR][FIRST % VECTOR]);
            let b = as_float(sides[SECOND / VECTOR][SECOND % VECTOR]);
            const OF_A = select(i, FIRST, PER_FEATURE);
            const OF_B = select(i, SECOND, PER_FEATURE);
            let cosine_a = bitcast<f32>(cosines[OF_A / VECTOR][OF_A % VECTOR].x | unknown);
            let cosine_b = bitcast<f32>(cosines[OF_B / VECTOR][OF_B % VECTOR].x | unknown);
            let sine_a = as_float(sines[OF_A / VECTOR][OF_A % VECTOR]);
            let sine_b = as_float(sines[OF_B / VECTOR][OF_B % VECTOR]);
            sides[FIRST / VECTOR][FIRST % VECTOR] = of_float(fma(a, cosine_a, -(b * select(sine_a, -sine_b, INVERSE))));
            sides[SECOND / VECTOR][SECOND % VECTOR] = of_float(fma(a, select(sine_b, -sine_a, INVERSE), b * cosine_b));
        }
        for (var side = 0u; side < 2u; side++) {
            index[HEAD] = k;
            index[SIDE] = side;
            out_store(index, EVERYTHING, sides[side]);
        }
    }
}
