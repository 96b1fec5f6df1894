// The published warp and block helpers, for folds that know their identity. Every lane must take part.
#pragma once
#include "types.cuh"

using rooflight::block_reduce, rooflight::block_scan, rooflight::from_lane, rooflight::warp_reduce, rooflight::WARP;
using rooflight::warp_inclusive_scan, rooflight::detail::gather_warps;

constexpr u32 ALL_LANES = ~0u;

// The shuffle shows the compiler that a branch on it keeps the lanes together, so later shuffles need no check.
inline int warp_number() { return from_lane<WARP>(int(threadIdx.x / WARP), 0); }

template <class T> using WordsOf = Pack<u32, (sizeof(T) + 3) / 4>;

template <int W, bool BACKWARDS = false, class Fold, class T> __forceinline__ auto scan_lanes(Fold f, T value) {
  return rooflight::warp_scan<W, BACKWARDS>(f, Fold::template identity<T>(), value);
}

// An address in shared memory that all lanes have. The shuffle keeps the compiler from working it out again in each branch.
template <class T> __forceinline__ T* pinned(T* shared) {
  return (T*)__cvta_shared_to_generic(from_lane(u32(__cvta_generic_to_shared(shared)), 0));
}
