// The mean square, about the mean if CENTRED, for the variance and the norms. Parts join by Chan's rule, so that
// no large mean cancels, and are scaled by a power of two, so that no square leaves the range.

struct fold_Moments {
    count: f32,
    // The top four bits of the largest element's exponent. The rest is of the elements times `fold_scale_of(range)`.
    range: u32,
    variance: f32,
    // The mean is their sum, which is finer than one float could say.
    centre: f32,
    remainder: f32,
}

const FOLD_WORDS = select(2u, 4u, FOLD_CENTRED);

// A count is only a weight, and can spare its last four bits.
fn fold_state(moments: fold_Moments) -> State {
    let rest = bitcast<vec3u>(vec3f(moments.variance, moments.centre, moments.remainder));
    return State(((bitcast<u32>(moments.count) + 8u) & ~15u) | moments.range, rest);
}

fn fold_moments_of(state: State) -> fold_Moments {
    let mean = select(vec2f(), bitcast<vec2f>(state.zw), FOLD_CENTRED);
    return fold_Moments(bitcast<f32>(state.x & ~15u), state.x & 15u, bitcast<f32>(state.y), mean.x, mean.y);
}

fn fold_range_of(x: f32) -> u32 {
    return magnitude(x) >> 27u;
}

// Brings the largest element to between 1 and 2^16.
fn fold_scale_of(range: u32) -> f32 {
    return power_of_two(127 - 16 * i32(range));
}

fn fold_in_range(moments: fold_Moments, range: u32) -> fold_Moments {
    let fall = range - moments.range;
    let ratio = select(0.0, power_of_two(-16 * i32(fall)), fall < 8u);
    let variance = pinned(moments.variance * ratio) * ratio;
    return fold_Moments(moments.count, range, variance, moments.centre * ratio, moments.remainder * ratio);
}

// Moves into the centre all of the remainder that it can hold.
fn fold_recentred(moments: fold_Moments) -> fold_Moments {
    let centre = pinned(moments.centre + moments.remainder);
    let remainder = pinned(moments.centre - centre) + moments.remainder;
    return fold_Moments(moments.count, moments.range, moments.variance, centre, remainder);
}

fn fold_identity() -> State {
    return State();
}

// Two passes about the first element, so that equal elements give exactly 0.
fn fold_lift(line: u32) -> State {
    var largest = 0.0;
    var count = 0u;
    for (var j = 0u; j < HELD; j++) {
        largest = max(largest, select(0.0, abs(as_float(held(line, j))), holds(j)));
        count += u32(holds(j));
    }
    var moments = fold_Moments(f32(count), fold_range_of(largest), 0.0, 0.0, 0.0);
    let scale = fold_scale_of(moments.range);
    let share = 1.0 / moments.count;
    if FOLD_CENTRED {
        moments.centre = pinned(as_float(held(line, 0u)) * scale);
    }
    var terms: array<f32, HELD>;
    for (var j = 0u; j < HELD; j++) {
        terms[j] = select(0.0, pinned(fma(as_float(held(line, j)), scale, -moments.centre)), holds(j));
    }
    if FOLD_CENTRED {
        moments.remainder = pinned(sum_of(terms) * share);
    }
    var squares: vec4f;
    for (var j = 0u; j < HELD; j++) {
        let deviation = select(terms[j], terms[j] - moments.remainder, FOLD_CENTRED & holds(j));
        squares[j % 4u] = fma(deviation, deviation, squares[j % 4u]);
    }
    moments.variance = ((squares.x + squares.y) + (squares.z + squares.w)) * share;
    return select(fold_identity(), fold_state(fold_recentred(moments)), holds(0u));
}

fn fold_combine(first: State, second: State) -> State {
    let range = max(first.x & 15u, second.x & 15u);
    let a = fold_in_range(fold_moments_of(first), range);
    let b = fold_in_range(fold_moments_of(second), range);
    let count = a.count + b.count;
    let shares = vec2f(a.count, b.count) * (1.0 / count);
    var both = fold_Moments(count, range, fma(a.variance, shares.x, b.variance * shares.y), a.centre, 0.0);
    if FOLD_CENTRED {
        let gap = pinned(b.centre - a.centre) + pinned(b.remainder - a.remainder);
        both.variance = fma(gap * shares.x, gap * shares.y, both.variance);
        both.remainder = pinned(fma(gap, shares.y, a.remainder));
        both = fold_recentred(both);
    }
    return select(select(fold_state(both), first, second.x == 0u), second, first.x == 0u);
}

// The divisor is given as a share of the count.
fn fold_finish(state: State, divisor: f32) -> Value {
    let moments = fold_moments_of(state);
    let variance = split(quotient(moments.variance, divisor));
    return of_float(scaled(variance.mantissa, variance.exponent + 32 * i32(moments.range) - 254));
}

// What `fold_normalise` needs of a whole line: two factors, and then the two parts of the mean.
fn fold_measure(state: State, root_of_eps: f32) -> Value {
    var moments = fold_moments_of(state);
    moments = fold_in_range(moments, max(moments.range, fold_range_of(root_of_eps)));
    let scale = fold_scale_of(moments.range);
    // A positive eps must stay positive, or a large constant line would be 0 / 0.
    let root = select(max(pinned(root_of_eps * scale), 0x1p-60f), 0.0, magnitude(root_of_eps) == 0u);
    let variance = fma(root, root, moments.variance);
    let factor = or_bits(inverseSqrt(variance), QUIET_NAN, magnitude(variance) - 1u >= INFINITY - 1u);
    if FOLD_CENTRED {
        // Such a line needs no scale, and without one its gain is right.
        let is_flat = (magnitude(moments.variance) == 0u) & (magnitude(root) == magnitude(0x1p-60f)) & (moments.range > 8u);
        let flat = vec4f(1.0, 1.0 / root_of_eps, moments.centre * power_of_two(16 * i32(moments.range) - 127), 0.0);
        return select(bitcast<Value>(vec4f(scale, factor, moments.centre, moments.remainder)), bitcast<Value>(flat), is_flat);
    } else {
        // The product of the scale and the factor may be out of range. With the factor below 1, a small element
        // is not lost on the way to a result that fits.
        let shift = select(vec2f(0x1p16f, 0x1p-16f), vec2f(1.0), moments.range == 0u);
        return bitcast<Value>(vec4f(pinned(scale * shift.x), pinned(factor * shift.y), 0.0, 0.0));
    }
}

fn fold_normalise(x: f32, measure: Value) -> f32 {
    let line = bitcast<vec4f>(measure);
    if FOLD_CENTRED {
        return (pinned(fma(x, line.x, -line.z)) - line.w) * line.y;
    } else {
        return pinned(x * line.x) * line.y;
    }
}

fn fold_gain(measure: Value) -> f32 {
    let line = bitcast<vec4f>(measure);
    return pinned(line.x * line.y);
}
