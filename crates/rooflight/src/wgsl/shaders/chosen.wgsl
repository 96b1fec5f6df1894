// How a chosen element reaches the results of top-k, whose entries are its ranks.
#include "grades.wgsl"

// A grade has lost the sign of a zero and the payload of a NaN, so the value is read again. `element` is x, one at a time.
fn choose(row: Index, rank: u32, index: u32) {
    var at = row;
    at[ALONG] = index;
    var raw = element_raw(at);
    if X_TYPE.kind == TRUTH {
        raw[0] = min(raw[0], 1u);
    }
    values_store_raw_at(values_entry(row, rank), EVERYTHING, raw);
    indices_store_raw_at(indices_entry(row, rank), EVERYTHING, indices_pack(array(Value(index, 0u, 0u, 0u))));
}
