// Evaluates the expression that the host printed as PROGRAM, on the inputs that it listed in EACH_INPUT.
#pragma once
#include "math.cuh"
#include "memory.cuh"
#include "space.cuh"

constexpr int OPERANDS = 1 + INPUTS;

// One vector of each input.
struct Inputs {
#define DECLARE(operand, T, access) Raw<T, VECTOR> input##operand;
  EACH_INPUT(DECLARE)
};

struct Arguments {
  void* origins[OPERANDS];
  u64 scalars[SCALARS + 1];  // An array cannot be empty.

  template <class T> Pack<Compute<T>, VECTOR> scalar(int slot) const {
    return splat<VECTOR>(bit_cast<Compute<T>>(scalars[slot]));
  }

  __forceinline__ Raw<Out, VECTOR> evaluate(const Inputs& inputs) const {
#define APPLY(function, ...) each([](auto... values) { return op::function(values...); }, __VA_ARGS__)
    PROGRAM
  }
};
