// The elements of x as candidates, which plan/top_k.rs describes. The largest is the best, or if ASCENDING the least.

// After the rows' axes comes the row's own.
const ALONG = RANK - 1u;

// One number, low word first: an index, and a grade of GRADE_WORDS.
alias Candidate = vec3u;

// Above all others.
const NO_CANDIDATE = Candidate(~0u, ~0u, select(0u, ~0u, GRADE_WORDS == 2u));
const GRADE_SIGN = select(vec2u(SIGN, 0u), vec2u(0u, SIGN), GRADE_WORDS == 2u);

fn candidate_of(value: Value, index: u32) -> Candidate {
    var rising = value.xy;
    if X_TYPE.kind == FLOAT {
        // Without the bits that a half lacks, a search has fewer to go through.
        let size = magnitude(as_float(value));
        let level = select(SIGN + select(size, 0u - size, value.x >= SIGN), ~0u, size > INFINITY);
        rising.x = level >> (F32.digits - X_TYPE.digits);
    } else if X_TYPE.kind == SIGNED {
        rising ^= GRADE_SIGN;
    }
    return Candidate(index, select(~rising, rising, ASCENDING) & NO_CANDIDATE.yz);
}

fn has_better_grade(a: Candidate, b: Candidate) -> bool {
    if GRADE_WORDS == 2u {
        return (a.z < b.z) | ((a.z == b.z) & (a.y < b.y));
    } else {
        return a.y < b.y;
    }
}

fn precedes(a: Candidate, b: Candidate) -> bool {
    return select(has_better_grade(a, b), !has_better_grade(b, a), a.x < b.x);
}

fn better_of(a: Candidate, b: Candidate) -> Candidate {
    return select(a, b, has_better_grade(b, a));
}

fn row_length() -> u32 {
    return params.axes[ALONG].extent;
}

// The vector at `start`, or anything past the row's end.
fn vector_at(row: Index, start: u32) -> x_Raw {
    var index = row;
    index[ALONG] = min(start, (row_length() - 1u) / X_VECTOR * X_VECTOR);
    return x_raw(index);
}

// The best grade in the vector at `start`. The height of a float takes fewer instructions than its grade.
fn peak_of(values: array<Value, X_VECTOR>, start: u32) -> Candidate {
    var peak = NO_CANDIDATE;
    if (X_TYPE.kind == FLOAT) & !ASCENDING & (start + X_VECTOR <= row_length()) {
        var highest = 0u;
        for (var i = 0u; i < X_VECTOR; i++) {
            highest = max(highest, height(values[i].x));
        }
        peak = candidate_of(Value(bits_at_height(highest), 0u, 0u, 0u), 0u);
    } else {
        for (var i = 0u; i < X_VECTOR; i++) {
            peak = better_of(peak, select(NO_CANDIDATE, candidate_of(values[i], 0u), start + i < row_length()));
        }
    }
    return peak;
}
