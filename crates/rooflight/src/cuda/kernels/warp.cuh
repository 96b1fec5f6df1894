// Combining values across the lanes of a warp and the warps of a block. Every lane must take part.
#pragma once
#include "types.cuh"

constexpr int WARP = 32;
constexpr u32 ALL_LANES = ~0u;

template <class T> using WordsOf = Pack<u32, (sizeof(T) + 3) / 4>;

template <class T, class Shuffle> __forceinline__ T by_words(const T& value, Shuffle shuffle) {
  return bit_cast<T>(each(shuffle, bit_cast<WordsOf<T>>(value)));
}

// The value of lane `source` in this lane's group of W.
template <int W, class T> __forceinline__ T from_lane(const T& value, int source) {
  if constexpr (W == 1) return value;
  else return by_words(value, [&](u32 word) { return __shfl_sync(ALL_LANES, word, source, W); });
}

// A butterfly over each group of W lanes. They all get the same bits if `f` is commutative.
template <int W, class F, class T> __forceinline__ T across_lanes(F f, T value) {
  UNROLLED for (int distance = 1; distance < W; distance *= 2)
    value = f(value, by_words(value, [&](u32 word) { return __shfl_xor_sync(ALL_LANES, word, distance); }));
  return value;
}

template <class T> struct Scanned {
  T before, total;
};

// An exclusive scan over each group of W lanes, and the group's total.
template <int W, bool BACKWARDS = false, class Fold, class T> __forceinline__ Scanned<T> scan_lanes(Fold f, T value) {
  const int lane = threadIdx.x % W, rank = BACKWARDS ? W - 1 - lane : lane;
  const auto behind = [&](int distance) {
    return by_words(value, [&](u32 word) {
      return BACKWARDS ? __shfl_down_sync(ALL_LANES, word, distance, W) : __shfl_up_sync(ALL_LANES, word, distance, W);
    });
  };
  UNROLLED for (int distance = 1; distance < W; distance *= 2) {
    const T other = behind(distance);
    if (rank >= distance) value = f(other, value);
  }
  const T previous = behind(1);
  return {rank ? previous : Fold::template identity<T>(), from_lane<W>(value, BACKWARDS ? 0 : W - 1)};
}

// Gives lane i of every warp the value of warp i's first lane, or `otherwise` where there is no such warp.
// Its shared memory serves one call: a second, for the same type, must name another Site.
template <class Site = void, class T> __forceinline__ T gather_warps(const T& value, const T& otherwise) {
  __shared__ T values[WARP];
  const u32 lane = threadIdx.x % WARP;
  if (lane == 0) values[threadIdx.x / WARP] = value;
  __syncthreads();
  return lane < blockDim.x / WARP ? values[lane] : otherwise;
}
