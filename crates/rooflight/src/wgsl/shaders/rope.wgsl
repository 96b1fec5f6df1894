// Rotary embedding, in one pass. A thread owns two vectors of one token's features, in each of DEPTH heads: the
// tables are larger than the data they turn, so heads share one read of them.
// The host picks a vector that divides the pairs, and a depth that divides the heads. The two sides of a pair lie in the
// two vectors or, if INTERLEAVED, next to each other in one.

// After the walked axes come these, then the one along a vector of the tables, and last that of x.
const HEAD = RANK - 4u;
const SIDE = RANK - 3u;
const ENTRIES = COSINES_VECTOR;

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
    var table_row = 0u;
    if POSITIONS_ACCESS != ABSENT {
        // A negative position is extended to a row past any table.
        let position = positions_load(index)[0];
        let known = (position.y == 0u) & (position.x < params.settings.table_rows);
        table_row = select(0u, position.x, known);
        unknown = select(QUIET_NAN ^ params.zero, 0u, known);
    }
    var cosines: array<array<Value, ENTRIES>, 2>;
    var sines: array<array<Value, ENTRIES>, 2>;
    for (var side = 0u; side < 2u; side++) {
        if (side == 0u) | PER_FEATURE | INTERLEAVED {
            index[SIDE] = side;
            cosines[side] = cosines_unpack(cosines_raw_at(cosines_entry(index, table_row)));
            sines[side] = sines_unpack(sines_raw_at(sines_entry(index, table_row)));
        }
    }

    for (var k = 0u; k < DEPTH; k++) {
        var sides = array(x_unpack(heads[k][0]), x_unpack(heads[k][1]));
        for (var i = 0u; i < VECTOR; i++) {
            const FIRST = select(i, 2u * i, INTERLEAVED);
            const SECOND = select(VECTOR + i, 2u * i + 1u, INTERLEAVED);
            let a = as_float(sides[FIRST / VECTOR][FIRST % VECTOR]);
            let b = as_float(sides[SECOND / VECTOR][SECOND % VECTOR]);
            const OF_A = select(i, FIRST, PER_FEATURE);
            const OF_B = select(i, SECOND, PER_FEATURE);
            let cosine_a = bitcast<f32>(cosines[OF_A / ENTRIES][OF_A % ENTRIES].x | unknown);
            let cosine_b = bitcast<f32>(cosines[OF_B / ENTRIES][OF_B % ENTRIES].x | unknown);
            let sine_a = as_float(sines[OF_A / ENTRIES][OF_A % ENTRIES]);
            let sine_b = as_float(sines[OF_B / ENTRIES][OF_B % ENTRIES]);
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
