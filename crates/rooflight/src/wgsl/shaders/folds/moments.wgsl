// The mean square about the mean, for the variance and layer norm. Parts join by Chan's rule, so that no large mean
// cancels, and are scaled by a power of two, so that no square leaves the range.

struct fold_Moments {
    count: f32,
    // The top four bits of the largest element's exponent. The rest is of the elements times `fold_scale_of(range)`.
    range: u32,
    variance: f32,
    // The mean is their sum, which is finer than one float could say.
    centre: f32,
    remainder: f32,
}

const FOLD_WORDS = 4u;

// A count is only a weight, and can spare its last four bits.
fn fold_state(moments: fold_Moments) -> State {
    let rest = bitcast<vec3u>(vec3f(moments.variance, moments.centre, moments.remainder));
    return State(((bitcast<u32>(moments.count) + 8u) & ~15u) | moments.range, rest);
}

fn fold_moments_of(state: State) -> fold_Moments {
    let mean = bitcast<vec2f>(state.zw);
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
    fill_absent(line, held(line, 0u).x);
    var largest = 0.0;
    for (var j = 0u; j < HELD; j++) {
        largest = max(largest, abs(as_float(held(line, j))));
    }
    var moments = fold_Moments(f32(count_held()), fold_range_of(largest), 0.0, 0.0, 0.0);
    let scale = fold_scale_of(moments.range);
    let share = 1.0 / moments.count;
    moments.centre = pinned(as_float(held(line, 0u)) * scale);
    var terms: array<f32, HELD>;
    for (var j = 0u; j < HELD; j++) {
        terms[j] = pinned(fma(as_float(held(line, j)), scale, -moments.centre));
    }
    moments.remainder = pinned(sum_of(terms) * share);
    for (var j = 0u; j < HELD; j++) {
        terms[j] = select(0.0, terms[j] - moments.remainder, holds(j));
    }
    moments.variance = sum_of_squares(terms) * share;
    return select(fold_identity(), fold_state(fold_recentred(moments)), holds(0u));
}

fn fold_combine(first: State, second: State) -> State {
    let range = max(first.x & 15u, second.x & 15u);
    let a = fold_in_range(fold_moments_of(first), range);
    let b = fold_in_range(fold_moments_of(second), range);
    let count = a.count + b.count;
    let shares = vec2f(a.count, b.count) * (1.0 / count);
    let gap = pinned(b.centre - a.centre) + pinned(b.remainder - a.remainder);
    let variance = fma(gap * shares.x, gap * shares.y, fma(a.variance, shares.x, b.variance * shares.y));
    let both = fold_recentred(fold_Moments(count, range, variance, a.centre, pinned(fma(gap, shares.y, a.remainder))));
    return select(select(fold_state(both), first, second.x == 0u), second, first.x == 0u);
}

// Of the first `count` terms, over the same lanes as `fold_lanes`.
fn fold_lane_sums(terms: vec2f, count: u32, levels: u32) -> vec2f {
    var sums = vec2f(pinned(terms.x), pinned(terms.y));
    for (var bit = 0u; bit < LANE_BITS; bit++) {
        if bit < levels {
            sums += bitcast<vec2f>(from_partner(State(bitcast<vec2u>(sums), 0u, 0u), ACROSS << bit, count).xy);
        }
    }
    return sums;
}

// All at once, about the centre of the first lane, which no other has more elements than. That takes a quarter of the
// instructions that pairs would.
fn fold_lanes(own: State, levels: u32) -> State {
    if LANES == 1u {
        return own;
    }
    var range = own.x & 15u;
    for (var bit = 0u; bit < LANE_BITS; bit++) {
        if bit < levels {
            range = max(range, from_partner(State(range), ACROSS << bit, 1u).x);
        }
    }
    let mine = fold_in_range(fold_moments_of(own), range);
    let centre = bitcast<f32>(from_first_lane(bitcast<u32>(mine.centre), levels));
    let gap = pinned(pinned(mine.centre - centre) + mine.remainder);
    let sums = fold_lane_sums(vec2f(mine.count, mine.count * gap), 2u, levels);
    let share = reciprocal(sums.x);
    let remainder = pinned(sums.y * share);
    let squares = mine.count * fma(gap - remainder, gap - remainder, mine.variance);
    let variance = fold_lane_sums(vec2f(squares, 0.0), 1u, levels).x * share;
    let whole = fold_recentred(fold_Moments(sums.x, range, variance, centre, remainder));
    return select(fold_state(whole), fold_identity(), magnitude(sums.x) == 0u);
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
    // Such a line needs no scale, and without one its gain is right.
    let is_flat = (magnitude(moments.variance) == 0u) & (magnitude(root) == magnitude(0x1p-60f)) & (moments.range > 8u);
    let flat = vec4f(1.0, 1.0 / root_of_eps, moments.centre * power_of_two(16 * i32(moments.range) - 127), 0.0);
    return select(bitcast<Value>(vec4f(scale, factor, moments.centre, moments.remainder)), bitcast<Value>(flat), is_flat);
}

fn fold_normalise(x: f32, measure: Value) -> f32 {
    let line = bitcast<vec4f>(measure);
    return (pinned(fma(x, line.x, -line.z)) - line.w) * line.y;
}

fn fold_gain(measure: Value) -> f32 {
    let line = bitcast<vec4f>(measure);
    return pinned(line.x * line.y);
}
