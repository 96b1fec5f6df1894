// Leaves the sums of the first four powers of a workgroup's values, from which the host works out their moments.
// They are taken about the values' mean, so that nothing cancels, and scaled, so that no power leaves the range.

// Makes any sum of 4,096 differences finite.
const HEADROOM = 0x1p-14f;

// One float counts the threads that hold plus infinity and, in multiples of this, those that hold minus infinity.
const FALLING = 2u * THREADS;

// A NaN counts as both.
fn count_infinities(values: array<f32, HELD>, present: array<bool, HELD>) -> f32 {
    var positive = 0;
    var negative = SIGN;
    for (var j = 0u; j < HELD; j++) {
        let bits = select(0u, bitcast<u32>(values[j]), present[j]);
        positive = max(positive, i32(bits));
        negative = max(negative, bits);
    }
    let sizes = vec2u(u32(positive), negative - SIGN) ^ vec2u(params.zero);
    let found = vec2u(sizes >= vec2u(INFINITY)) | vec2u(u32(any(sizes > vec2u(INFINITY))));
    return f32(found.x + FALLING * found.y);
}

// The first thread has a value. The sums go to the `place`th SUM_CELLS cells along the last axis.
fn post_powers(place: u32, values: array<f32, HELD>, present: array<bool, HELD>) {
    let pivot = rl_block_sum(select(0.0, values[0], thread == 0u), thread, THREADS);
    var rough = vec4f(0.0, 0.0, 0.0, count_infinities(values, present));
    for (var j = 0u; j < HELD; j++) {
        let gap = pinned(values[j] * HEADROOM) - pinned(pivot * HEADROOM);
        rough += select(vec4f(), vec4f(1.0, gap, abs(gap), 0.0), present[j]);
    }
    rough = rl_block_sum4(rough, thread, THREADS);
    let centre = pinned(fma(rough.y / rough.x, 1.0 / HEADROOM, pivot));
    // The centre has a say, or the scale for equal values would overflow them.
    let size = max(i32(magnitude(rough.z) >> 23u) + 8, i32(magnitude(centre) >> 23u) - 24);
    let exponent = clamp(size - 127, -126, 126);
    let scale = power_of_two(-exponent);

    var powers: vec4f;
    for (var j = 0u; j < HELD; j++) {
        let gap = select(0.0, pinned(pinned(values[j] * scale) - pinned(centre * scale)), present[j]);
        powers += vec4f(1.0, gap, gap * gap, gap * gap * gap) * gap;
    }
    powers = rl_block_sum4(powers, thread, THREADS);
    if thread == 0u {
        var index: Index;
        index[RANK - 1u] = SUM_CELLS * place;
        let infinities = u32(rough.w);
        let falls = infinities >= FALLING;
        let limit = select(INFINITY, select(QUIET_NAN, SIGN | INFINITY, infinities % FALLING == 0u), falls);
        let mean = select(limit, bitcast<u32>(centre), infinities == 0u);
        sums_store(index, EVERYTHING, array(Value(mean, u32(exponent), u32(rough.x), 0u)));
        index[RANK - 1u]++;
        sums_store(index, EVERYTHING, array(select(Value(), bitcast<Value>(powers), infinities == 0u)));
    }
}
