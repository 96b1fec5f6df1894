// rooflight's building blocks for CUDA kernels. It needs C++17 and no other header, under nvcc or NVRTC.
//
// Sums and scans combine in a fixed order, so they give the same bits every time. Every thread of the warp or the
// block must take part in them. Blocks are one-dimensional, and a whole number of warps.
//
// A scan calls `combine(earlier, later)`, which must be associative and need not commute. So its total reduces in
// order. A running sum of floats that are not negative never falls.
#pragma once

#define ROOFLIGHT_INLINE __device__ __forceinline__

namespace rooflight {

constexpr int WARP = 32;

// Not part of the interface.
namespace detail {

template <class T, class Shuffle> ROOFLIGHT_INLINE T by_words(const T& value, Shuffle shuffle) {
  constexpr int COUNT = (sizeof(T) + 3) / 4;
  unsigned words[COUNT] = {};
  memcpy(words, &value, sizeof(T));
  // By index: a loop over the range would leave the words in local memory.
#pragma unroll
  for (int i = 0; i < COUNT; i++) words[i] = shuffle(words[i]);
  T moved{};
  memcpy(&moved, words, sizeof(T));
  return moved;
}

struct Plus {
  template <class T> ROOFLIGHT_INLINE T operator()(T a, T b) const { return a + b; }
};

template <class T, class Multiply> ROOFLIGHT_INLINE T power(T base, unsigned long long exponent, T result, Multiply multiply) {
  for (; exponent; exponent /= 2, base = multiply(base, base))
    if (exponent % 2) result = multiply(result, base);
  return result;
}

// In PTX, or the compiler may multiply 64 bits by 64 and then add the zero high halves.
ROOFLIGHT_INLINE unsigned long long multiply_wide(unsigned a, unsigned b) {
  unsigned long long product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}

// At each level of a scan, blocks of `size` places pair up, and the later of the two takes in the earlier one's total.
// These tell whether a place is in a later block, and which place holds that total.
template <bool BACKWARDS> ROOFLIGHT_INLINE constexpr bool is_later(int place, int size) { return !(place & size) == BACKWARDS; }
template <bool BACKWARDS> ROOFLIGHT_INLINE constexpr int end_of_earlier(int place, int size) {
  return (place & -size) + (BACKWARDS ? size : -1);
}

// MurmurHash3's 32-bit finaliser.
ROOFLIGHT_INLINE unsigned mix(unsigned h) {
  h = (h ^ h >> 16) * 0x85ebca6b;
  h = (h ^ h >> 13) * 0xc2b2ae35;
  return h ^ h >> 16;
}

}  // namespace detail

// ---- Warps. Each group of W lanes works by itself, where W is a power of two. T is any plain data.

// The value of lane `source` of this lane's group.
template <int W = WARP, class T> ROOFLIGHT_INLINE T from_lane(const T& value, int source) {
  if constexpr (W == 1) return value;
  else return detail::by_words(value, [&](unsigned word) { return __shfl_sync(~0u, word, source, W); });
}

// Combines the group's values as a butterfly. Every lane gets the same bits if `combine` is commutative.
template <int W = WARP, class Combine, class T> ROOFLIGHT_INLINE T warp_reduce(Combine combine, T value) {
#pragma unroll
  for (int distance = 1; distance < W; distance *= 2)
    value = combine(value, detail::by_words(value, [&](unsigned word) { return __shfl_xor_sync(~0u, word, distance); }));
  return value;
}

template <int W = WARP, class T> ROOFLIGHT_INLINE T warp_sum(T value) { return warp_reduce<W>(detail::Plus{}, value); }

// The values before a thread's own, combined, and all of them.
template <class T> struct Scanned {
  T before, total;
};

// The values up to this lane's own, combined. The scan runs from the last lane on if it is BACKWARDS.
template <int W = WARP, bool BACKWARDS = false, class Combine, class T> ROOFLIGHT_INLINE T warp_inclusive_scan(Combine combine, T value) {
  const int lane = threadIdx.x % W;
#pragma unroll
  for (int size = 1; size < W; size *= 2) {
    const T earlier = from_lane<W>(value, detail::end_of_earlier<BACKWARDS>(lane, size));
    if (detail::is_later<BACKWARDS>(lane, size)) value = combine(earlier, value);
  }
  return value;
}

// An exclusive scan.
template <int W = WARP, bool BACKWARDS = false, class Combine, class T>
ROOFLIGHT_INLINE Scanned<T> warp_scan(Combine combine, T identity, T value) {
  constexpr int FIRST = BACKWARDS ? W - 1 : 0;
  const int lane = threadIdx.x % W;
  const T through = warp_inclusive_scan<W, BACKWARDS>(combine, value), previous = from_lane<W>(through, BACKWARDS ? lane + 1 : lane - 1);
  return {lane == FIRST ? identity : previous, from_lane<W>(through, W - 1 - FIRST)};
}

// The exclusive running sum.
template <int W = WARP, class T> ROOFLIGHT_INLINE Scanned<T> warp_scan(T value) {
  return warp_scan<W>(detail::Plus{}, T(0), value);
}

// ---- Blocks. These have their own shared memory and barriers, and can be called again at once.

namespace detail {

// Gives lane i of every warp the value of warp i's first lane, or `otherwise` where there is no such warp.
// Its shared memory serves one call: a second, for the same type, must follow a barrier or name another Site.
template <class Site = void, class T> ROOFLIGHT_INLINE T gather_warps(const T& value, const T& otherwise) {
  __shared__ T values[WARP];
  const unsigned lane = threadIdx.x % WARP;
  if (lane == 0) values[threadIdx.x / WARP] = value;
  __syncthreads();
  return lane < blockDim.x / WARP ? values[lane] : otherwise;
}

}  // namespace detail

// Combines the block's values. Every thread gets the same bits if `combine` is commutative.
template <class Combine, class T> ROOFLIGHT_INLINE T block_reduce(Combine combine, T identity, T value) {
  const T warps = detail::gather_warps(warp_reduce(combine, value), identity);
  __syncthreads();
  return warp_reduce(combine, warps);
}

template <class T> ROOFLIGHT_INLINE T block_sum(T value) { return block_reduce(detail::Plus{}, T(0), value); }

// An exclusive scan in the order of the threads. The inclusive one is `combine(before, value)`.
template <class Combine, class T> ROOFLIGHT_INLINE Scanned<T> block_scan(Combine combine, T identity, T value) {
  const Scanned<T> lanes = warp_scan(combine, identity, value);
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  T before = lanes.before, warps = detail::gather_warps(lanes.total, identity);
  __syncthreads();
  // A thread takes in each total that its warp's takes in, so one warp's results end where the next one's start.
#pragma unroll
  for (int size = 1; size < WARP; size *= 2) {
    const T own = from_lane(warps, detail::end_of_earlier<false>(warp, size));
    const T earlier = from_lane(warps, detail::end_of_earlier<false>(lane, size));
    if (warp & size) before = combine(own, before);
    if (lane & size) warps = combine(earlier, warps);
  }
  return {before, from_lane(warps, blockDim.x / WARP - 1)};
}

// The exclusive running sum.
template <class T> ROOFLIGHT_INLINE Scanned<T> block_scan(T value) { return block_scan(detail::Plus{}, T(0), value); }

// ---- Random numbers. Word j of a stream is component j % 4 of its block j / 4, as in rooflight's fills.

// One block of Philox4x32-10, as cuRAND's device API gives it.
ROOFLIGHT_INLINE uint4 philox(unsigned long long seed, unsigned long long stream, unsigned long long block) {
  unsigned a = block, b = block >> 32, c = stream, d = stream >> 32, low = seed, high = seed >> 32;
#pragma unroll
  for (int round = 0; round < 10; round++) {
    const unsigned long long p = detail::multiply_wide(a, 0xd2511f53), q = detail::multiply_wide(c, 0xcd9e8d57);
    a = unsigned(q >> 32) ^ b ^ low, b = q, c = unsigned(p >> 32) ^ d ^ high, d = p;
    low += 0x9e3779b9, high += 0xbb67ae85;
  }
  return {a, b, c, d};
}

// The key of the xorshift32 stream that a seed and a stream number name.
ROOFLIGHT_INLINE unsigned long long xorshift32_key(unsigned long long seed, unsigned long long stream) {
  const uint4 last = philox(seed, stream, ~0ull);
  return (unsigned long long)last.y << 32 | last.x;
}

// One block of that stream. It is statistically weak: do not use it for simulations.
ROOFLIGHT_INLINE uint4 xorshift32(unsigned long long key, unsigned long long block) {
  unsigned state = max(detail::mix(detail::mix(unsigned(block ^ key)) ^ unsigned((block ^ key) >> 32)), 1u);
  const auto next = [&] { return state ^= state << 13, state ^= state >> 17, state ^= state << 5; };
  return {next(), next(), next(), next()};
}

// In [0, 1), from the word's top DIGITS bits. If it is OPEN the lowest of them is set, so that it is never 0.
template <bool OPEN = false, int DIGITS = 24> ROOFLIGHT_INLINE float uniform(unsigned word) {
  return (word >> (32 - DIGITS) | OPEN) * (1.0f / (1 << DIGITS));
}

// The same from the top 53 bits of two words.
template <bool OPEN = false> ROOFLIGHT_INLINE double uniform(unsigned low, unsigned high) {
  return (((unsigned long long)high << 32 | low) >> 11 | OPEN) * 0x1p-53;
}

// Two normals from two words, by Box-Muller: the sine's and then the cosine's, each within 2e-5.
ROOFLIGHT_INLINE float2 normal_pair(unsigned first, unsigned second) {
  // The radius is sqrt(-2 ln u). Near u = 1 the root magnifies both the rounding of u and the logarithm's absolute
  // error, so there its square comes from the series 2g + g^2 in the gap g = 1 - u.
  float log2_u, radius, sine, cosine;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(log2_u) : "f"(fmaf(first, 0x1p-32f, 0x1p-33f)));
  const float gap = fmaf(~first, 0x1p-32f, 0x1p-33f);
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(gap < 0x1p-7f ? gap * (2 + gap) : log2_u * -1.38629436f));
  // Reading the word as signed puts the angle in [-pi, pi], where the hardware's sine is most accurate.
  const float angle = fmaf(int(second), 6.28318531f * 0x1p-32f, 6.28318531f * 0x1p-33f);
  asm("sin.approx.ftz.f32 %0, %2; cos.approx.ftz.f32 %1, %2;" : "=&f"(sine), "=f"(cosine) : "f"(angle));
  return {radius * sine, radius * cosine};
}

// The same in double, from a whole block.
ROOFLIGHT_INLINE double2 normal_pair(uint4 words) {
  double sine, cosine;
  sincospi(2 * uniform<true>(words.z, words.w), &sine, &cosine);
  const double radius = sqrt(-2 * log(uniform<true>(words.x, words.y)));
  return {radius * sine, radius * cosine};
}

// ---- Numbers.

// x^n of a float or a double, for any base. Inverting first reaches results too small for their reciprocal to exist.
template <class T> ROOFLIGHT_INLINE T powi(T x, int n) {
  if (n < -64 || n > 64) return T(pow(double(x), double(n)));  // Repeated squaring errs by up to n ulp.
  return detail::power(n < 0 ? 1 / x : x, n < 0 ? -(long long)n : n, T(1), [](T a, T b) { return a * b; });
}

// Rounds to nearest even, and keeps a NaN one.
ROOFLIGHT_INLINE unsigned short to_bf16(float x) {
  const unsigned bits = __float_as_uint(x);
  return (x != x ? 0x7fff0000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

ROOFLIGHT_INLINE float from_bf16(unsigned short bits) { return __uint_as_float(unsigned(bits) << 16); }

}  // namespace rooflight
