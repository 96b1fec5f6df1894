// Lookups in a simulation's tables, which plan/tables.rs lays out. Every offset is in range.
#pragma once
#include "prelude.cuh"

template <class T> struct alignas(2 * sizeof(T)) CellPair {
  T first, second;

  static CellPair at(const T* cells) { return bit_cast<CellPair>(__ldg((const Either<same<T, f32>, float2, double2>*)cells)); }
};

template <class T> __forceinline__ Pack<T, 1> entry_at(const void* tables, Pack<i32, 1> offset) {
  return {__ldg((const T*)tables + offset[0])};
}

template <class T> __forceinline__ Pack<T, 1> curve_at(const void* tables, Pack<T, 1> x, Pack<i32, 1> knots_at, Pack<i32, 1> heights_at) {
  const T *knots = (const T*)tables + knots_at[0], *segments = knots + CURVE_HEADER, *heights = (const T*)tables + heights_at[0];
  const auto [low, high] = CellPair<T>::at(knots);
  const auto [scale, first_stride] = CellPair<T>::at(knots + 2);
  // A NaN passes the first, and not the second.
  const T capped = high < x[0] ? high : x[0], held = capped > low ? capped : low;
  u32 segment = __ldg((const u32*)(knots - 1 - i32((held - low) * scale))), stride = bit_cast<u32>(first_stride);
#pragma unroll 1
  do segment += __ldg(segments + 2 * (segment + stride)) <= capped ? stride : 0;
  while (stride /= 2);
  const auto [start, inverse] = CellPair<T>::at(segments + 2 * segment);
  const auto [height, rise] = CellPair<T>::at(heights + 2 * segment);
  const T gone = (low > capped ? low : capped) - start;
  // The rise may be infinite.
  return {gone == 0 ? height : fma(gone * inverse, rise, height)};
}
