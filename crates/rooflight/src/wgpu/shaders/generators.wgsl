// Random words with no state, and the uniforms and normals made from them.
#include "circle.wgsl"
#include "integers.wgsl"
#include "philox.wgsl"

const BITS = 0u;
const UNIFORM = 1u;
const OPEN_UNIFORM = 2u;
const NORMAL = 3u;

fn mixed(word: u32) -> u32 {
    var h = (word ^ (word >> 16u)) * 0x85ebca6bu;
    h = (h ^ (h >> 13u)) * 0xc2b2ae35u;
    return h ^ (h >> 16u);
}

fn xorshift32(block: Integer, key: vec2u) -> vec4u {
    var state = max(mixed(mixed(block.x ^ key.x) ^ block.y ^ key.y), 1u);
    var words: vec4u;
    for (var i = 0u; i < 4u; i++) {
        state ^= state << 13u;
        state ^= state >> 17u;
        state ^= state << 5u;
        words[i] = state;
    }
    return words;
}

fn words_of(block: Integer, key_and_stream: vec4u) -> vec4u {
    if PHILOX {
        return philox(vec4u(block, key_and_stream.zw), key_and_stream.xy);
    } else {
        return xorshift32(block, key_and_stream.xy);
    }
}

// sqrt(-2 ln u) for u = (word + 1/2) / 2^32. Near u = 1 the root magnifies both the rounding of u and the
// logarithm's absolute error, so there the square comes from a series in the gap 1 - u.
fn radius(word: u32) -> f32 {
    let gap = fma(f32(~word), 0x1p-32f, 0x1p-33f);
    let series = gap * fma(gap, fma(gap, fma(gap, 0.5, 2.0 / 3.0), 1.0), 2.0);
    let logarithm = log2(fma(f32(word), 0x1p-32f, 0x1p-33f));
    return sqrt(select(logarithm * (-2.0 * LN_2), series, gap < 0x1p-4f));
}

fn normal_pair(words: vec2u) -> vec2f {
    return radius(words.x) * around_circle(fma(f32(i32(words.y)), 0x1p-32f, 0x1p-33f));
}

// Four elements, as their bits.
fn distributed(words: vec4u) -> vec4u {
    if DISTRIBUTION == BITS {
        return words;
    } else if DISTRIBUTION == NORMAL {
        return bitcast<vec4u>(vec4f(normal_pair(words.xy), normal_pair(words.zw)));
    } else {
        // As many top bits as the significand has, over the power of two above them.
        let top = (words >> vec4u(31u - (OUT_TYPE.digits + 31u) % 32u)) | vec4u(u32(DISTRIBUTION == OPEN_UNIFORM));
        return bitcast<vec4u>(vec4f(top) * (1.0 / f32(1u << OUT_TYPE.digits)));
    }
}
