// What every scan's kernel makes of the constants and parameters that running.rs gives it.
#pragma once
#include "memory.cuh"
#include "recurrence.cuh"
#include "space.cuh"

using R = RUNNING;
using Element = R::Element;
using Step = R::Step;
using State = R::State;

constexpr bool LINEAR = same<Step, Affine>;

// What only a linear scan reads.
struct Recurrence {
  const void* factors;  // If it HAS_FACTORS. Otherwise all are one number.
  Word<Plain> factor;
  const void* initial;  // Null if there is none.
  i64 initial_stride;

  // The state before a segment of the line with these offsets.
  template <class Start = State> __forceinline__ Start start(const Pack<i64, OPERANDS>& offsets, i64 segment = 0) const {
    if constexpr (LINEAR) {
      const Line<Initial, Access::Strided, 1> states(initial, offsets[INITIAL], initial_stride);
      if (initial) return Start(states.load(segment, {0, 1})[0]);
    }
    return R::start();
  }
};

// The elements that x and its factors make. Only a linear scan looks at those.
template <class Made = Element, class Value, class Gain, int N>
__forceinline__ Pack<Made, N> elements_of(const Pack<Value, N>& x, const Pack<Gain, N>& a) {
  if constexpr (LINEAR) return pack_of<N>([&](int i) { return Made{Plain(a[i]), x[i]}; });
  else return as<Made>(x);
}
