// Sines and cosines. WGSL promises its own only 11 bits, and nothing outside one turn.

const TURN = 6.283185307f;

// The sine and the cosine of an angle in turns, of which no more than a few are whole.
fn around_circle(turns: f32) -> vec2f {
    let quarters = round(4.0 * turns);
    let x = pinned(fma(quarters, -0.25, turns)) * TURN;
    let z = x * x;
    let sine = fma(x * z, fma(z, fma(z, -1.0 / 5040.0, 1.0 / 120.0), -1.0 / 6.0), x);
    let cosine = fma(z, fma(z, fma(z, fma(z, 1.0 / 40320.0, -1.0 / 720.0), 1.0 / 24.0), -0.5), 1.0);
    let quadrant = u32(i32(quarters));
    let sizes = select(vec2f(sine, cosine), vec2f(cosine, sine), (quadrant & 1u) != 0u);
    return bitcast<vec2f>(bitcast<vec2u>(sizes) ^ ((vec2u(quadrant, quadrant + 1u) << vec2u(30u)) & vec2u(SIGN)));
}

fn sine_and_cosine(x: f32) -> vec2f {
    // A turn in three parts. The first two are short enough for their products with 2^16 turns to be exact.
    let whole = round(x * (1.0 / TURN));
    var rest = pinned(fma(whole, -6.28125, x));
    rest = pinned(fma(whole, -0.00193023681640625, rest));
    let turns = pinned(fma(whole, -5.070363180e-6, rest) * (1.0 / TURN));
    let values = around_circle(pinned(turns - round(turns)));
    return vec2f(or_bits(values.x, QUIET_NAN, !is_finite(x)), or_bits(values.y, QUIET_NAN, !is_finite(x)));
}
