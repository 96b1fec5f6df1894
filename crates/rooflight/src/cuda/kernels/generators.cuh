// Random words with no state, and the uniforms and normals made from them.
#pragma once
#include "prelude.cuh"

using Block = Pack<u32, 4>;

struct Philox {
  u64 seed, stream;

  __forceinline__ Block operator[](u64 block) const {
    u32 a = block, b = block >> 32, c = stream, d = stream >> 32, key[2] = {u32(seed), u32(seed >> 32)};
    UNROLLED for (int round = 0; round < PHILOX_ROUNDS; round++) {
      const u64 p = u64(a) * u32(PHILOX_MULTIPLIERS[0]), q = u64(c) * u32(PHILOX_MULTIPLIERS[1]);
      a = u32(q >> 32) ^ b ^ key[0], b = q, c = u32(p >> 32) ^ d ^ key[1], d = p;
      key[0] += u32(PHILOX_KEY_STEPS[0]), key[1] += u32(PHILOX_KEY_STEPS[1]);
    }
    return {a, b, c, d};
  }
};

struct Xorshift32 {
  u64 key[2];

  static u32 mix(u32 h) {
    h = (h ^ h >> 16) * 0x85ebca6b;
    h = (h ^ h >> 13) * 0xc2b2ae35;
    return h ^ h >> 16;
  }

  __forceinline__ Block operator[](u64 block) const {
    u32 state = max(mix(mix(u32(block ^ key[0])) ^ u32(block >> 32 ^ key[1])), 1u);
    return pack_of<4>([&](int) {
      state ^= state << 13, state ^= state >> 17, state ^= state << 5;
      return state;
    });
  }
};

// As many top bits as T's significand has, over the power of two above them.
template <class T, bool OPEN> __forceinline__ auto uniforms(Block words) {
  if constexpr (same<T, f64>) {
    return pack_of<2>([&](int i) { return ((u64(words[2 * i + 1]) << 32 | words[2 * i]) >> 11 | OPEN) * 0x1p-53; });
  } else {
    constexpr int BITS = same<T, f32> ? 24 : same<T, f16> ? 11 : 8;
    return each([](u32 word) { return (word >> (32 - BITS) | OPEN) * (1.0f / (1 << BITS)); }, words);
  }
}

// sqrt(-2 ln u) for u = (word + 1/2) / 2^32. Near u = 1 the root magnifies both the rounding of u and the
// logarithm's absolute error, so there the square comes from the series 2g + g^2 in the gap g = 1 - u.
inline f32 radius(u32 word) {
  f32 log2_u, root;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(log2_u) : "f"(fmaf(word, 0x1p-32f, 0x1p-33f)));
  const f32 gap = fmaf(~word, 0x1p-32f, 0x1p-33f);
  const f32 square = gap < 0x1p-7f ? gap * (2 + gap) : log2_u * -1.38629436f;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(square));
  return root;
}

template <class T> __forceinline__ auto normals(Block words) {
  if constexpr (same<T, f64>) {
    const auto u = uniforms<f64, true>(words);
    f64 sine, cosine;
    sincospi(2 * u[1], &sine, &cosine);
    const f64 length = sqrt(-2 * log(u[0]));
    return Pack<f64, 2>{length * sine, length * cosine};
  } else {
    Pack<f32, 4> values;
    UNROLLED for (int i = 0; i < 4; i += 2) {
      // Reading the word as signed puts the angle in [-pi, pi], where the hardware's sine is most accurate.
      const f32 angle = fmaf(i32(words[i + 1]), 6.28318531f * 0x1p-32f, 6.28318531f * 0x1p-33f), length = radius(words[i]);
      f32 sine, cosine;
      asm("sin.approx.ftz.f32 %0, %2; cos.approx.ftz.f32 %1, %2;" : "=&f"(sine), "=f"(cosine) : "f"(angle));
      values[i] = length * sine, values[i + 1] = length * cosine;
    }
    return values;
  }
}
