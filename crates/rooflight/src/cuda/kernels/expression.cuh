// What the expressions that the host prints may use, besides INPUT and RETURN. A value is a Pack of VECTOR elements.
#pragma once
#include "math.cuh"
#include "prelude.cuh"

#define APPLY(function, ...) each([](auto... values) { return op::function(values...); }, __VA_ARGS__)

struct Scalars {
  u64 words[WORDS + 1];  // An array cannot be empty.

  template <class T> Pack<Compute<T>, VECTOR> scalar(int slot) const {
    return splat<VECTOR>(bit_cast<Compute<T>>(words[slot]));
  }
};
