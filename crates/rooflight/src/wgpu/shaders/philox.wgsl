// One block of Philox4x32-10.

fn philox(counter: vec4u, first_key: vec2u) -> vec4u {
    var words = counter;
    var key = first_key;
    for (var turn = 0u; turn < PHILOX_ROUNDS; turn++) {
        let p = multiply_wide(words.x, PHILOX_MULTIPLIER_0);
        let q = multiply_wide(words.z, PHILOX_MULTIPLIER_1);
        words = vec4u(q.y ^ words.y ^ key.x, q.x, p.y ^ words.w ^ key.y, p.x);
        key += vec2u(PHILOX_KEY_STEP_0, PHILOX_KEY_STEP_1);
    }
    return words;
}
