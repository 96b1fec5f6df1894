// Lookups in a simulation's tables, which plan/tables.rs lays out. Every offset is in range.

fn table_word(offset: u32) -> u32 {
    return tables_raw_at(params.operands[TABLES_SLOT].origin + offset)[0];
}

fn table_cell(offset: u32) -> f32 {
    return bitcast<f32>(table_word(offset));
}

fn entry_at(offset: Integer, dtype: Type) -> Value {
    if dtype.size == 8u {
        return Value(table_word(2u * offset.x), table_word(2u * offset.x + 1u), 0u, 0u);
    }
    return Value(table_word(offset.x), 0u, 0u, 0u);
}

// It compares bits, since under fast maths neither an infinity nor a NaN could be trusted.
fn curve_at(x: f32, knots: Integer, heights: Integer) -> f32 {
    let low = table_cell(knots.x);
    let high = table_cell(knots.x + 1u);
    let capped = select(high, x, rank_of(x) < rank_of(high));
    let held = select(low, capped, rank_of(capped) > rank_of(low));
    var segment = table_word(knots.x - 1u - u32(pinned(held - low) * table_cell(knots.x + 2u)));
    let segments = knots.x + CURVE_HEADER;
    for (var stride = table_word(knots.x + 3u); stride > 0u; stride /= 2u) {
        segment += select(0u, stride, rank_of(table_cell(segments + 2u * (segment + stride))) <= rank_of(capped));
    }
    let gone = pinned(held - table_cell(segments + 2u * segment));
    let share = pinned(gone * table_cell(segments + 2u * segment + 1u));
    let first = table_cell(heights.x + 2u * segment);
    let between = first + share * table_cell(heights.x + 2u * segment + 1u);
    // The rise may be infinite.
    return passing_nan(x, or_bits(between, bitcast<u32>(first), magnitude(gone) == 0u));
}

// Orders floats, with the two zeros equal.
fn rank_of(x: f32) -> i32 {
    return select(i32(magnitude(x)), -i32(magnitude(x)), sign_bit(x) != 0u);
}
