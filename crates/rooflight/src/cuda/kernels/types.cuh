// Element types, and how they sit in registers: `Raw` as they lie in memory, `Pack` as values to compute with.
// ARCH is the compute capability whose instructions may be used. It can be lower than the chip's.
#pragma once
#include "rooflight.cuh"

#define UNROLLED _Pragma("unroll")

// For the host's assertions. NVRTC has no offsetof, but its front end has __INTADDR__, of which offsetof is made.
#define ASSERT_WORD(Struct, word, offset)                                                      \
  static_assert(__INTADDR__(&((Struct*)0)->word) == offset && sizeof(((Struct*)0)->word) == 8, \
                "the host writes " #word " as the 8 bytes at " #offset)

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
// fp8.rs describes these two, and their conversions.
struct f8_e4m3 { u8 bits; static constexpr u32 FRACTION_BITS = 3, BIAS = 7, HIGHEST = 0x7e; };
struct f8_e5m2 { u8 bits; static constexpr u32 FRACTION_BITS = 2, BIAS = 15, HIGHEST = 0x7c; };

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <bool, class A, class B> struct Choice { using type = A; };
template <class A, class B> struct Choice<false, A, B> { using type = B; };
template <bool FIRST, class A, class B> using Either = typename Choice<FIRST, A, B>::type;

template <int VALUE> struct Known {
  static constexpr int value = VALUE;
};

template <class T> constexpr bool is_half = same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_fp8 = same<T, f8_e4m3> || same<T, f8_e5m2>;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <class T> constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;

template <class T> using Compute = Either<is_half<T> || is_fp8<T>, f32, T>;
template <class T> using Bits = Either<sizeof(T) == 1, u8, Either<sizeof(T) == 2, u16, Either<sizeof(T) == 4, u32, u64>>>;

template <class To, class From> To bit_cast(const From& from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// The ends of a compute type's order, which for floats are the infinities.
template <class T> T highest() {
  if constexpr (is_float<T>) return __uint_as_float(0x7f800000);
  else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}
template <class T> T lowest() {
  if constexpr (is_float<T>) return -highest<T>();
  else return is_signed<T> ? T(-highest<T>() - 1) : T(0);
}
template <class T> T not_a_number() { return __uint_as_float(0x7fffffff); }
template <class T> constexpr T LARGEST = same<T, f32> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
template <class T> constexpr T SMALLEST_NORMAL = same<T, f32> ? 0x1p-126 : 0x1p-1022;

template <class T, int N> struct Pack {
  T at[N];
  T& operator[](int i) { return at[i]; }
  const T& operator[](int i) const { return at[i]; }
};

// The pack of f(0) ... f(N - 1).
template <int N, class F> __forceinline__ auto pack_of(F f) {
  Pack<decltype(f(0)), N> pack;
  UNROLLED for (int i = 0; i < N; i++) pack[i] = f(i);
  return pack;
}

template <class F, int N, class... T> __forceinline__ auto each(F f, const Pack<T, N>&... packs) {
  return pack_of<N>([&](int i) { return f(packs[i]...); });
}

template <int N, class T> Pack<T, N> splat(T value) {
  return pack_of<N>([&](int) { return value; });
}

// Combines a pack as a balanced tree, which keeps chains of rounding short.
template <int FIRST = 0, int COUNT = 0, class F, class T, int N> __forceinline__ T tree(F f, const Pack<T, N>& pack) {
  constexpr int SIZE = COUNT ? COUNT : N, HALF = SIZE / 2;
  if constexpr (SIZE == 1) return pack[FIRST];
  else return f(tree<FIRST, HALF>(f, pack), tree<FIRST + HALF, SIZE - HALF>(f, pack));
}

template <class T, int N> struct Raw {
  static constexpr int SIZE = sizeof(T), BYTES = N * SIZE, WORDS = (BYTES + 3) / 4;
  u32 words[WORDS];

  Bits<T> get(int i) const {
    if constexpr (SIZE == 8) return u64(words[2 * i + 1]) << 32 | words[2 * i];
    else return words[i * SIZE / 4] >> i * SIZE % 4 * 8;
  }

  // The element must be zero so far.
  void put(int i, Bits<T> bits) {
    if constexpr (SIZE == 8) words[2 * i] = bits, words[2 * i + 1] = bits >> 32;
    else words[i * SIZE / 4] |= u32(bits) << i * SIZE % 4 * 8;
  }
};

inline f32 widen_f16(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Two of fp8 as two of f16, exactly, but that without the instruction for it e4m3 comes out 256 times too small.
template <class Fp8> u32 widen_fp8_pair(u16 pair) {
  u32 word = __byte_perm(pair, 0, 0x1404);
  if constexpr (same<Fp8, f8_e4m3> && ARCH >= 89) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(pair));
  } else if constexpr (same<Fp8, f8_e4m3>) {
    // Only a NaN carries into the top bit of the exponent.
    const u32 sizes = word >> 1 & 0x3f803f80;
    word = word & 0x80008000 | sizes | (sizes + 0x00800080) & 0x40004000;
  }
  return word;
}

template <class T, int N> __forceinline__ Pack<Compute<T>, N> unpack(const Raw<T, N>& raw) {
  return pack_of<N>([&](int i) -> Compute<T> {
    if constexpr (same<T, bf16>) {
      return __uint_as_float(i % 2 ? raw.words[i / 2] & 0xffff0000 : raw.words[i / 2] << 16);
    } else if constexpr (same<T, f16>) {
      return widen_f16(raw.get(i));
    } else if constexpr (is_fp8<T>) {
      const f32 value = widen_f16(widen_fp8_pair<T>(raw.words[i / 4] >> i / 2 % 2 * 16) >> i % 2 * 16);
      return same<T, f8_e4m3> && ARCH < 89 ? value * 256 : value;
    } else if constexpr (is_float<T>) {
      return bit_cast<T>(raw.get(i));
    } else {
      return T(raw.get(i));
    }
  });
}

// Rounds two values to nearest even, into one word.
template <class Half> u32 round_pair(f32 low, f32 high) {
  u32 word;
  if constexpr (ARCH >= 80 && same<Half, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else if constexpr (ARCH >= 80) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else if constexpr (same<Half, f16>) {
    asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(word) : "f"(low), "f"(high));
  } else {
    word = u32(rooflight::to_bf16(high)) << 16 | rooflight::to_bf16(low);
  }
  return word;
}

template <class Fp8> u32 round_to_fp8(f32 x) {
  constexpr u32 DROPPED = 23 - Fp8::FRACTION_BITS, LEAST_NORMAL = 128 - Fp8::BIAS << 23;
  const u32 size = min(__float_as_uint(x) & 0x7fffffff, (Fp8::HIGHEST << DROPPED) + (127 - Fp8::BIAS << 23));
  const u32 binade = max(size & 0x7f800000, LEAST_NORMAL), large = binade + (DROPPED << 23);
  const u32 steps = __float_as_uint(__uint_as_float(size) + __uint_as_float(large)) - large;
  return x != x ? 0x7f : steps + (binade - LEAST_NORMAL >> DROPPED) | __float_as_uint(x) >> 24 & 0x80;
}

template <class Fp8> u16 round_fp8_pair(f32 low, f32 high) {
  u16 pair;
  if constexpr (ARCH < 89) {
    pair = round_to_fp8<Fp8>(high) << 8 | round_to_fp8<Fp8>(low);
  } else if constexpr (same<Fp8, f8_e4m3>) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    // The instruction stops at the last finite byte, which the infinity follows.
    pair += (fabsf(high) >= 61440) << 8 | (fabsf(low) >= 61440);
  }
  return pair;
}

// Converts as C++ does, and rounds to a narrower float from f32.
template <class T, class From, int N> __forceinline__ Raw<T, N> repack(const Pack<From, N>& values) {
  Raw<T, N> raw{};
  if constexpr (is_half<T>) {
    UNROLLED for (int i = 0; i < N; i += 2) raw.words[i / 2] = round_pair<T>(values[i], values[(i + 1) % N]);
  } else if constexpr (is_fp8<T>) {
    UNROLLED for (int i = 0; i < N; i += 2) raw.words[i / 4] |= u32(round_fp8_pair<T>(values[i], values[(i + 1) % N])) << i % 4 * 8;
  } else {
    UNROLLED for (int i = 0; i < N; i++) {
      if constexpr (is_float<T>) raw.put(i, bit_cast<Bits<T>>(T(values[i])));
      else raw.put(i, T(values[i]));
    }
  }
  return raw;
}

template <class T, int N> Raw<T, N> repack(const Raw<T, N>& raw) { return raw; }

template <class To, class From, int N> __forceinline__ Pack<To, N> as(const Pack<From, N>& values) {
  return each([](From value) { return To(value); }, values);
}
