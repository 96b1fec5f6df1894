// How a chosen element reaches the results of top-k, whose entries are its ranks.
#include "grades.wgsl"

// The inverse of `candidate_of`, but for a float that is 0 or NaN.
fn value_of(candidate: Candidate) -> Value {
    let rising = select(~candidate.yz, candidate.yz, ASCENDING);
    if X_TYPE.kind == FLOAT {
        let level = rising.x << (F32.digits - X_TYPE.digits);
        return Value(select(level - SIGN, 0u - level, level < SIGN), 0u, 0u, 0u);
    } else {
        return Value(rising ^ select(vec2u(), GRADE_SIGN, X_TYPE.kind == SIGNED), 0u, 0u);
    }
}

fn choose(row: Index, rank: u32, candidate: Candidate) {
    let value = value_of(candidate);
    var raw = values_pack(array(value));
    // A grade has lost the sign of a zero and the payload of a NaN, so those are read again. `element` is x, one at a time.
    if (X_TYPE.kind == FLOAT) & (magnitude(as_float(value)) - 1u >= INFINITY) {
        var at = row;
        at[ALONG] = candidate.x;
        raw = element_raw(at);
    }
    values_store_raw_at(values_entry(row, rank), EVERYTHING, raw);
    indices_store_raw_at(indices_entry(row, rank), EVERYTHING, indices_pack(array(Value(candidate.x, 0u, 0u, 0u))));
}
