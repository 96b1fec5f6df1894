// What the expressions that the host prints may use, besides INPUT, ENTRIES and RETURN. A value is a Pack.
#pragma once
#include "math.cuh"
#include "prelude.cuh"
#include "variates.cuh"

#define APPLY(function, ...) each([](auto... values) { return op::function(values...); }, __VA_ARGS__)

struct Scalars {
  u64 words[WORDS + 1];  // An array cannot be empty.
};
