// The peaks of rows' groups, each of GROUP neighbouring vectors. A workgroup takes LOADS vectors for each thread.
#include "grades.wgsl"

const SLICE = THREADS * LOADS;

// A word apart after each group, so that their owners use different banks.
var<workgroup> vector_peaks: array<array<u32, SLICE + SLICE / GROUP>, GRADE_WORDS>;

fn run(group: u32) {
    var row = locate(group);
    let first = row[ALONG] * SLICE;
    row[ALONG] = 0u;
    var raws: array<x_Raw, LOADS>;
    for (var k = 0u; k < LOADS; k++) {
        raws[k] = vector_at(row, (first + k * THREADS + thread) * X_VECTOR);
    }
    for (var k = 0u; k < LOADS; k++) {
        let vector = k * THREADS + thread;
        let peak = peak_of(x_unpack(raws[k]), (first + vector) * X_VECTOR);
        for (var w = 0u; w < GRADE_WORDS; w++) {
            vector_peaks[w][vector + vector / GROUP] = peak[1u + w];
        }
    }
    workgroupBarrier();

    for (var own = thread; (own < SLICE / GROUP) & ((first + own * GROUP) * X_VECTOR < row_length()); own += THREADS) {
        var peak = NO_CANDIDATE;
        for (var at = own * (GROUP + 1u); at != own * (GROUP + 1u) + GROUP; at++) {
            var other: Candidate;
            for (var w = 0u; w < GRADE_WORDS; w++) {
                other[1u + w] = vector_peaks[w][at];
            }
            peak = better_of(peak, other);
        }
        peaks_store_raw_at(peaks_entry(row, first / GROUP + own), EVERYTHING, peaks_pack(array(Value(peak.yz, 0u, 0u))));
    }
}
