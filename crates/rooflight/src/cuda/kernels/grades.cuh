// Elements of type In as grades, which plan/top_k.rs describes. The largest is the best, or if ASCENDING the least.
#pragma once
#include "math.cuh"
#include "prelude.cuh"
#include "warp.cuh"

using Element = Compute<In>;
using Grade = Either<sizeof(In) == 8, u64, u32>;

// A real element may have it too.
constexpr Grade WORST = ~Grade(0);
// Without the bits that a half lacks, a search has fewer to go through.
constexpr int DROPPED_BITS = same<In, bf16> ? 16 : same<In, f16> ? 13 : 0;

template <class T> __forceinline__ Grade grade_of(T x) {
  constexpr Grade SIGN = ~(WORST >> 1);
  Grade falling;
  if constexpr (is_float<T>) {
    // Adding zero leaves one zero, and in f32 one NaN.
    const Bits<T> bits = same<T, f32> ? __float_as_uint(__fadd_rn(x, 0)) : x != x ? ~SIGN : bit_cast<Grade>(__dadd_rn(x, 0));
    // In PTX, or the compiler inverts the bits first, which takes one more instruction.
    Bits<T> negative;
    if constexpr (same<T, f32>) asm("shr.s32 %0, %1, 31;" : "=r"(negative) : "r"(bits));
    else negative = i64(bits) >> 63;
    falling = bits ^ (~negative & ~SIGN);
    falling >>= DROPPED_BITS;
  } else {
    falling = Grade(x) ^ (is_signed<T> ? ~SIGN : WORST);
  }
  return ASCENDING ? ~falling : falling;
}

// The lowest float that has a grade, where the largest is the best.
template <class T> __forceinline__ T lowest_with(Grade grade) {
  const Grade falling = ~(~grade << DROPPED_BITS);
  return bit_cast<T>(falling > WORST >> 1 ? falling : falling ^ WORST >> 1);
}

// One that has the lower of their grades.
template <class T> __forceinline__ T better(T a, T b) {
  if constexpr (!is_float<T>) return (a < b) == ASCENDING ? a : b;
  else if constexpr (ASCENDING) return fmin(a, b);
  else return op::Maximum(a, b);
}

// `better` never prefers it.
template <class T> T worst_value() { return !ASCENDING ? lowest<T>() : is_float<T> ? T(not_a_number<f32>()) : highest<T>(); }

// The least in each group of W lanes.
template <int W, class T> __forceinline__ T least_of_lanes(T own) {
  if constexpr (ARCH >= 80 && W == WARP && sizeof(T) == 4) {
    asm volatile("redux.sync.min.u32 %0, %0, 0xffffffff;" : "+r"(own));
    return own;
  } else {
    return warp_reduce<W>([](T a, T b) { return min(a, b); }, own);
  }
}
