// Turns each row's settings into its rules, a row to a thread. They would not fit the bindings of sample.wgsl.
#include "sample_rules.wgsl"

// A float in [0, 1), by its bits, as a fraction of 2^64.
fn fraction_of(bits: u32) -> Integer {
    let digits = (bits << 8u) | SIGN;
    let drop = 126u - (bits >> 23u);
    let high = select(0u, digits >> drop, drop < 32u);
    let low = select((digits << 1u) << (31u - drop), digits >> (drop - 32u), drop >= 32u);
    return Integer(select(0u, low, drop < 64u), high);
}

fn run(group: u32) {
    let point = group * THREADS + thread;
    if point >= params.points {
        return;
    }
    let row = locate(point);
    // The values of those that are in no operand.
    let given = params.settings;
    let temperature = select(temperature_load(row)[0].x, given.temperature.x, TEMPERATURE_ACCESS == ABSENT);
    let top_p = select(top_p_load(row)[0].x, given.top_p.x, TOP_P_ACCESS == ABSENT);
    let min_p = select(min_p_load(row)[0].x, given.min_p.x, MIN_P_ACCESS == ABSENT);
    let top_k = select(top_k_load(row)[0].xy, given.top_k, TOP_K_ACCESS == ABSENT);
    let seed = select(seed_load(row)[0].xy, given.seed, SEED_ACCESS == ABSENT);
    let offset = select(offset_load(row)[0].xy, given.offset, OFFSET_ACCESS == ABSENT);
    let is_greedy = (temperature & ~SIGN) == 0u;
    let is_valid = (is_greedy | (temperature < INFINITY)) & (top_p - 1u < ONE) & ((min_p <= ONE) | (min_p == SIGN));

    var rules: Rules;
    rules.is_valid = u32(is_valid);
    rules.last_rank = ~0u;
    rules.nucleus = Integer(~0u);
    if is_valid & !is_greedy {
        // A negative top-k has wrapped, and so keeps all.
        rules.last_rank = select(~0u, top_k.x - 1u, top_k.y == 0u);
        if top_p != ONE {
            rules.nucleus = integer_subtract(integer_maximum(fraction_of(top_p), Integer(1u, 0u), U64), Integer(1u, 0u), U64);
        }
        let stream = integer_add(given.first_stream, Integer(stream_offset(row), 0u), U64);
        rules.seed = rl_philox(seed, stream, Integer(~0u)).zw;
        rules.stream = offset;
        // Some hardware divides by a large number as if by infinity.
        let gain = quotient(2.0 * LOG2_E, bitcast<f32>(max(temperature, LEAST_TEMPERATURE)));
        rules.gain = max(bitcast<u32>(gain), 1u);
        rules.least = u32(ceil(bitcast<f32>(min_p) * f32(FULL_WEIGHT)));
    }
    let cells = cells_of(rules);
    for (var cell = 0u; cell < RULE_CELLS; cell++) {
        cells_store_raw_at(cells_entry(row, cell), EVERYTHING, cells_pack(array(cells[cell])));
    }
}
