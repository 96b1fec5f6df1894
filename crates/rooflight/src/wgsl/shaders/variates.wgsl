// Gamma and Poisson draws, of a parameter and two open uniforms. cpu/map/functions/variates.rs explains the steps.
#include "math.wgsl"

const MOST_ATTEMPTS = 32;
const HIGH_RATE = 32.0f;
const MOST_COUNTED = 128.0;
const NEAR_ZERO = 1.0 / 16.0;

fn next_uniforms(pair: vec2f) -> vec2f {
    let bits = bitcast<vec2u>(pair);
    return rl_uniforms(rl_philox(vec2u(), vec2u(bits.y, 0u), vec2u(bits.x, 0u)), F32.digits, true).xy;
}

// For a y above -1.
fn log_rest(y: f32) -> f32 {
    let series = y * y * (y * y) * fma(y, fma(y, fma(y, fma(y, -1.0 / 8.0, 1.0 / 7.0), -1.0 / 6.0), 1.0 / 5.0), -1.0 / 4.0);
    return pinned(select(float_log1p(y) - pinned(y * fma(y, fma(y, 1.0 / 3.0, -0.5), 1.0)), series, abs(y) < NEAR_ZERO));
}

fn float_gamma(alpha: f32, u: f32, v: f32) -> f32 {
    if (bitcast<u32>(alpha) ^ params.zero) - 1u >= INFINITY - 1u {
        return from_bits(QUIET_NAN);
    }
    let is_small = bitcast<u32>(alpha) < ONE;
    let d = pinned(alpha + select(-1.0 / 3.0, 2.0 / 3.0, is_small));
    let scale = pinned(inverseSqrt(d) / 3.0);
    var pair = vec2f(u, v);
    for (var left = MOST_ATTEMPTS; left > 0; left--) {
        let y = pinned(float_ndtri(pair.x) * scale);
        let margin = pinned(float_log(pair.y) - d * pinned(3.0 * log_rest(max(y, -0.999))));
        if (y > -0.999) & (margin < 0.0) {
            let root = pinned(1.0 + y);
            let near = d + pinned(d * pinned(y * fma(y, y + 3.0, 3.0)));
            let drawn = select(d * root * root * root, near, abs(y) < NEAR_ZERO);
            // The power comes as two factors, since it could be flushed although the draw is a normal number.
            let half_power = float_exp(-0.5 * size_up_to(quotient(margin, alpha), 256.0));
            return select(drawn, pinned(drawn * half_power) * half_power, is_small);
        }
        pair = next_uniforms(pair);
    }
    return floor(alpha);
}

fn count_at_chance(rate: f32, chance: f32) -> f32 {
    let parts = exponential(-rate, 0.0);
    let factor = power_of_two(parts.exponent);
    var mass = pinned(fma(parts.rise, factor, factor));
    var tail = pinned(fma(parts.rise, -factor, pinned(1.0 - factor)));
    let far = tail * 0x1p-10f;
    var count = 0.0;
    while (chance < tail) & (count < MOST_COUNTED) {
        count += 1.0;
        mass = pinned(quotient(pinned(mass * rate), count));
        tail = pinned(tail - mass);
        if max(chance, tail) < far {
            var ratio = 0.0;
            for (var later = 24.0; later > 0.0; later -= 1.0) {
                ratio = (ratio + 1.0) * (rate / (count + later));
            }
            tail = mass * ratio;
        }
    }
    return count;
}

fn count_under_hat(rate: f32, u: f32, v: f32) -> f32 {
    let b = pinned(fma(float_sqrt(rate), 2.53, 0.931));
    let a = pinned(fma(b, 0.02483, -0.059));
    let hat = 1.01 * 2.506628275 * fma(reciprocal(b - 3.4), 1.1328, 1.1239);
    let whole = floor(rate);
    let fraction = pinned(rate - whole);
    var pair = vec2f(u, v);
    for (var left = MOST_ATTEMPTS; left > 0; left--) {
        let centred = pinned(pair.x - 0.5);
        let inverse = reciprocal(pinned(0.5 - abs(centred)));
        let beyond = pinned(floor(fma(fma(a + a, inverse, b), centred, pinned(fraction + 0.43))));
        let count = pinned(whole + beyond);
        let gap = pinned(beyond - fraction);
        let y = pinned(quotient(gap, rate));
        if (y > -0.99) & (y < 4.0) {
            let deviance = fma(count, log_rest(y), pinned(gap * y) * fma(y, fma(y, 1.0 / 3.0, -1.0 / 6.0), 0.5));
            let small = reciprocal(min(count, 0x1p30f));
            let stirling = small * fma(small * small, fma(small * small, 1.0 / 1260.0, -1.0 / 360.0), 1.0 / 12.0);
            if float_log(pair.y * hat * sqrt(count) * reciprocal(fma(a * inverse, inverse, b))) <= -(stirling + deviance) {
                return count;
            }
        }
        pair = next_uniforms(pair);
    }
    return whole;
}

fn float_poisson(rate: f32, u: f32, v: f32) -> f32 {
    if !is_finite(rate) | (rank(rate) < 0) {
        return from_bits(QUIET_NAN);
    }
    if magnitude(rate) >= bitcast<u32>(HIGH_RATE) {
        return count_under_hat(rate, u, v);
    }
    return count_at_chance(rate, pinned(fma(pinned(v - 0.5), 0x1p-23f, u)));
}
