// Sums the tiles of a band of rows. A template, as operand.wgsl is, for an operand with an entry for each band.

var<private> operand_sums: Tile;

fn operand_add_tile() {
    if seat.lines.end > 0 {
        for (var k = 0u; k < DEPTH; k++) {
            for (var i = 0u; i < VECTOR; i++) {
                let term = pinned(as_float(tile[k][i]) * (1.0f / f32(MOST_BAND_ROWS)));
                operand_sums[k][i] = of_float(as_float(operand_sums[k][i]) + term);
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
