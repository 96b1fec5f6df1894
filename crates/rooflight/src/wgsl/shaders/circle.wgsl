// Sines, cosines, tangents and angles. WGSL promises its own only 11 bits, and nothing outside one turn.

const TURN = 6.283185307f;

// The first bits of 1 / (2 pi), after a word for its whole part.
const INVERSE_TURN = array(
    0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0x7f9458eau,
);

// The part of a turn that an |x| of 2^12 or more leaves, in 64 bits with the low word first, after Payne and Hanek.
// x is a whole number times a power of two, which picks the 96 bits of 1 / (2 pi) that count: those before them give
// whole turns.
fn distant_turns(x: f32) -> vec2u {
    let digits = digits_of(x);
    let place = (magnitude(x) >> 23u) - (150u - 32u);
    let at = place / 32u;
    let words = vec4u(INVERSE_TURN[at], INVERSE_TURN[at + 1u], INVERSE_TURN[at + 2u], INVERSE_TURN[at + 3u]);
    let window = (words.xyz << vec3u(place % 32u)) | ((words.yzw >> vec3u(1u)) >> vec3u(31u - place % 32u));
    let middle = rl_detail_multiply_wide(digits, window.y);
    let low = middle.x + rl_detail_multiply_wide(digits, window.z).y;
    return vec2u(low, digits * window.x + middle.y + u32(low < middle.x));
}

// The sine and the cosine of an angle in turns, of which no more than a few are whole.
fn around_circle(turns: f32) -> vec2f {
    let quarters = round(4.0 * turns);
    let x = fma(quarters, -0.25, turns) * 6.283185307;
    let z = x * x;
    let sine = fma(x * z, fma(z, fma(z, -1.0 / 5040.0, 1.0 / 120.0), -1.0 / 6.0), x);
    let cosine = fma(z, fma(z, fma(z, fma(z, 1.0 / 40320.0, -1.0 / 720.0), 1.0 / 24.0), -0.5), 1.0);
    let quadrant = u32(i32(quarters));
    let sizes = select(vec2f(sine, cosine), vec2f(cosine, sine), (quadrant & 1u) != 0u);
    return bitcast<vec2f>(bitcast<vec2u>(sizes) ^ ((vec2u(quadrant, quadrant + 1u) << vec2u(30u)) & vec2u(1u << 31u)));
}

fn sine_and_cosine(x: f32) -> vec2f {
    // A turn in three parts. The first two are short enough for their products with 2^16 turns to be exact.
    let whole = round(x * (1.0 / TURN));
    var rest = pinned(fma(whole, -6.28125, x));
    rest = pinned(fma(whole, -0.00193023681640625, rest));
    var turns = pinned(fma(whole, -5.070363180e-6, rest) * (1.0 / TURN));
    if magnitude(x) >= bitcast<u32>(0x1p17f) {
        turns = f32(i32(distant_turns(x).y)) * select(0x1p-32f, -0x1p-32f, sign_bit(x) != 0u);
    }
    let values = around_circle(pinned(turns - round(turns)));
    return vec2f(or_bits(values.x, QUIET_NAN, !is_finite(x)), or_bits(values.y, QUIET_NAN, !is_finite(x)));
}

fn float_sin(x: f32) -> f32 {
    return sine_and_cosine(x).x;
}

fn float_cos(x: f32) -> f32 {
    return sine_and_cosine(x).y;
}

// What is left after whole right angles keeps its digits however small it is, so the poles are accurate too.
fn float_tan(x: f32) -> f32 {
    // A right angle in four parts. The first three are short enough for their products with the count to be exact.
    let size = size_up_to(x, 0x1p12f);
    let whole = round(size * (4.0 / TURN));
    var rest = pinned(fma(whole, -0x1.92p0f, size));
    rest = pinned(fma(whole, -0x1.fb4p-12f, rest));
    rest = pinned(fma(whole, -0x1.444p-24f, rest));
    rest = pinned(fma(whole, -2.563344152e-12, rest));
    var count = u32(whole);
    if magnitude(x) >= bitcast<u32>(0x1p12f) {
        let turns = distant_turns(x);
        count = (turns.y + 0x20000000u) >> 30u;
        // Both words are taken as signed, so that they cannot cancel.
        let high = i32(turns.y - (count << 30u) + (turns.x >> 31u));
        rest = pinned(pinned(fma(f32(i32(turns.x)), 0x1p-32f, f32(high))) * (TURN * 0x1p-32f));
    }
    // Lambert's continued fraction, cut short.
    let z = rest * rest;
    let above = pinned(rest * fma(z, fma(z, 1.0 / 945.0, -1.0 / 9.0), 1.0));
    let below = pinned(fma(z, fma(z, 1.0 / 63.0, -4.0 / 9.0), 1.0));
    let ratio = select(vec2f(above, below), vec2f(-below, above), count % 2u == 1u);
    let signed = from_bits(bitcast<u32>(ratio.x * reciprocal(ratio.y)) ^ sign_bit(x));
    return or_bits(or_bits(signed, bitcast<u32>(x), magnitude(x) < bitcast<u32>(0x1p-30f)), QUIET_NAN, !is_finite(x));
}

// cpu/map/functions/circle.rs describes the fit.
fn float_atan2(y: f32, x: f32) -> f32 {
    let lower = min(magnitude(y), magnitude(x));
    let upper = max(magnitude(y), magnitude(x));
    // Two infinities lie on the diagonal, and two zeros on the axis.
    let slope = or_bits(quotient(from_bits(lower), from_bits(upper)), select(ONE, 0u, upper == 0u), lower == upper);
    let z = slope * slope;
    let later = fma(z, fma(z, fma(z, fma(z, 0.002849628, -0.016067566), 0.042689784), -0.07504148), 0.10640865);
    let shallow = pinned(slope * fma(z, fma(z, fma(z, fma(z, later, -0.14203627), 0.19992617), -0.33333073), 1.0));
    let acute = pinned(select(shallow, 0.25 * TURN - shallow, magnitude(y) > magnitude(x)));
    let angle = select(acute, 0.5 * TURN - acute, sign_bit(x) != 0u);
    return or_bits(with_sign(angle, sign_bit(y)), QUIET_NAN, upper > INFINITY);
}
