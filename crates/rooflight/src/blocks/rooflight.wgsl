// rooflight's building blocks for WGSL shaders. All their names start with rl_, and they need no feature.
// Those that start with rl_detail_ may change. A 64-bit number is a vec2u, low word first.

// ---- Workgroups of one dimension, whose `size` is a power of two up to 256. `thread` is the local invocation index.
// Every thread must take part, in uniform control flow. The order of the additions is fixed.

var<workgroup> rl_detail_mailboxes: array<vec4f, 256>;

// Four sums at once, in every thread.
fn rl_block_sum4(values: vec4f, thread: u32, size: u32) -> vec4f {
    rl_detail_mailboxes[thread] = values;
    for (var half = size / 2u; half != 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            rl_detail_mailboxes[thread] += rl_detail_mailboxes[thread + half];
        }
    }
    return workgroupUniformLoad(&rl_detail_mailboxes[0]);
}

fn rl_block_sum(value: f32, thread: u32, size: u32) -> f32 {
    return rl_block_sum4(vec4f(value), thread, size).x;
}

// The sum of the values before this thread's, and the sum of all.
fn rl_block_scan(value: f32, thread: u32, size: u32) -> vec2f {
    var running = value;
    for (var distance = 1u; distance != size; distance *= 2u) {
        rl_detail_mailboxes[thread].x = running;
        workgroupBarrier();
        if thread >= distance {
            running = rl_detail_mailboxes[thread - distance].x + running;
        }
        workgroupBarrier();
    }
    rl_detail_mailboxes[thread].x = running;
    workgroupBarrier();
    let before = select(rl_detail_mailboxes[max(thread, 1u) - 1u].x, 0.0, thread == 0u);
    return vec2f(before, workgroupUniformLoad(&rl_detail_mailboxes[size - 1u]).x);
}

// ---- Random numbers. Word j of a stream is component j % 4 of its block j / 4, as in rooflight's fills.

// One block of Philox4x32-10, as cuRAND's device API gives it.
fn rl_philox(seed: vec2u, stream: vec2u, block: vec2u) -> vec4u {
    var words = vec4u(block, stream);
    var key = seed;
    for (var turn = 0u; turn < 10u; turn++) {
        let p = rl_detail_multiply_wide(words.x, 0xd2511f53u);
        let q = rl_detail_multiply_wide(words.z, 0xcd9e8d57u);
        words = vec4u(q.y ^ words.y ^ key.x, q.x, p.y ^ words.w ^ key.y, p.x);
        key += vec2u(0x9e3779b9u, 0xbb67ae85u);
    }
    return words;
}

// The key of the xorshift32 stream that a seed and a stream number name.
fn rl_xorshift32_key(seed: vec2u, stream: vec2u) -> vec2u {
    return rl_philox(seed, stream, vec2u(~0u)).xy;
}

// MurmurHash3's 32-bit finaliser.
fn rl_detail_mix(word: u32) -> u32 {
    var h = (word ^ (word >> 16u)) * 0x85ebca6bu;
    h = (h ^ (h >> 13u)) * 0xc2b2ae35u;
    return h ^ (h >> 16u);
}

// One block of that stream. It is statistically weak: do not use it for simulations.
fn rl_xorshift32(key: vec2u, block: vec2u) -> vec4u {
    var state = max(rl_detail_mix(rl_detail_mix(block.x ^ key.x) ^ block.y ^ key.y), 1u);
    var words: vec4u;
    for (var i = 0u; i < 4u; i++) {
        state ^= state << 13u;
        state ^= state >> 17u;
        state ^= state << 5u;
        words[i] = state;
    }
    return words;
}

// In [0, 1), from each word's top `digits` bits, which is 24 for all that an f32 holds. `open` sets the lowest of
// them, so that none is 0.
fn rl_uniforms(words: vec4u, digits: u32, open: bool) -> vec4f {
    return vec4f((words >> vec4u(32u - digits)) | vec4u(u32(open))) * (1.0 / f32(1u << digits));
}

// Two normals from two words, by Box-Muller: the sine's and then the cosine's, each within 2e-5.
fn rl_normal_pair(words: vec2u) -> vec2f {
    // The radius is sqrt(-2 ln u). Near u = 1 the root magnifies both the rounding of u and the logarithm's absolute
    // error, so there its square comes from a series in the gap 1 - u.
    let gap = fma(f32(~words.x), 0x1p-32f, 0x1p-33f);
    let series = gap * fma(gap, fma(gap, fma(gap, 0.5, 2.0 / 3.0), 1.0), 2.0);
    let logarithm = log2(fma(f32(words.x), 0x1p-32f, 0x1p-33f));
    let radius = sqrt(select(logarithm * -1.386294361, series, gap < 0x1p-4f));
    // WGSL promises its own sine and cosine only 11 bits. These are fits in right angles, and half a turn flips both.
    let t = fma(f32(i32(words.y << 1u)), 0x1p-31f, 0x1p-31f);
    let z = t * t;
    let sine = t * fma(z, fma(z, fma(z, fma(z, 1.50816314e-4, -4.67221857e-3), 0.0796884737), -0.645963358), 1.57079629);
    let cosine = fma(z, fma(z, fma(z, fma(z, 8.58156642e-4, -0.020810561), 0.253650704), -1.23369821), 0.999999953);
    return bitcast<f32>(bitcast<u32>(radius) ^ ((words.y + (1u << 30u)) & (1u << 31u))) * vec2f(sine, cosine);
}

fn rl_normals(words: vec4u) -> vec4f {
    return vec4f(rl_normal_pair(words.xy), rl_normal_pair(words.zw));
}

// ---- Numbers.

// x^n by repeated squaring, for any base.
fn rl_detail_powu(x: f32, n: u32) -> f32 {
    var square = x;
    var result = 1.0;
    for (var rest = n; rest != 0u; rest >>= 1u) {
        result = select(result, result * square, (rest & 1u) != 0u);
        square *= square;
    }
    return result;
}

// Of numbers that are each a 64-bit mantissa from 1 to 2, and then an exponent.
fn rl_detail_long_product(a: vec3u, b: vec3u) -> vec3u {
    let top = rl_detail_multiply_wide(a.y, b.y);
    let middle = top.x + rl_detail_multiply_wide(a.x, b.y).y;
    let low = middle + rl_detail_multiply_wide(a.y, b.x).y;
    let high = top.y + u32(middle < top.x) + u32(low < middle);
    let lift = ~high >> 31u;
    let exponent = clamp(i32(a.z + b.z + 1u - lift), -200, 200);
    return vec3u(low << lift, (high << lift) | ((low >> 31u) & lift), u32(exponent));
}

// x^n within 1e-5, for any base and exponent. Inverting first reaches results that are too small for their reciprocal
// to exist.
fn rl_powi(x: f32, n: i32) -> f32 {
    let count = select(u32(n), 0u - u32(n), n < 0);
    let exponent = i32((bitcast<u32>(x) >> 23u) & 0xffu) - 127;
    if count <= 64u || abs(exponent) > 3 {
        return rl_detail_powu(select(x, 1.0 / x, n < 0), count);
    }
    // Squaring errs by up to n ulp, so a high power that may be in range takes more digits.
    var square = vec3u(0u, (bitcast<u32>(x) << 8u) | (1u << 31u), u32(exponent));
    var power = vec3u(0u, 1u << 31u, 0u);
    for (var rest = count; rest != 0u; rest >>= 1u) {
        power = select(power, rl_detail_long_product(power, square), (rest & 1u) != 0u);
        square = rl_detail_long_product(square, square);
    }
    let mantissa = f32(power.y) * 0x1p-31f;
    let near_one = bitcast<u32>(select(mantissa, 1.0 / mantissa, n < 0));
    let field = clamp(i32(near_one >> 23u) + select(i32(power.z), -i32(power.z), n < 0), 0, 255);
    let size = (u32(field) << 23u) | select(near_one & 0x7fffffu, 0u, field % 255 == 0);
    return bitcast<f32>(size | (bitcast<u32>(x) & (count << 31u)));
}

// From the bits of an f32 to those of a bf16, in the low half. It rounds to nearest even, and keeps a NaN one.
fn rl_to_bf16(bits: u32) -> u32 {
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), 0x7fc00000u, (bits & 0x7fffffffu) > 0x7f800000u) >> 16u;
}

// The two bf16 in a word, the low one first.
fn rl_from_bf16(word: u32) -> vec2f {
    return bitcast<vec2f>(vec2u(word << 16u, word & 0xffff0000u));
}
