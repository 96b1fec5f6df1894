// Sums the tiles of a band of rows. A template, as operand.wgsl is, for an operand with an entry for each band.

var<private> operand_sums: Tile;

fn operand_add_tile() {
    let share = pinned(1.0f / f32(MOST_BAND_ROWS));
    if seat.lines.end > 0 {
        for (var k = 0u; k < DEPTH; k++) {
            for (var i = 0u; i < VECTOR; i++) {
                operand_sums[k][i] = of_float(fma(as_float(tile[k][i]), share, as_float(operand_sums[k][i])));
            }
        }
    }
}

fn operand_store_sums(band: u32) {
    if seat.lines.end > 0 {
        for (var k = 0u; k < DEPTH; k++) {
            let index = index_at(step_of(k));
            let span = span_at(index[ALONG], params.axes[ALONG].extent);
            operand_store_raw_at(operand_entry(index, band), span, operand_pack(operand_sums[k]));
        }
    }
}
