// Evaluates the expression that the host printed as PROGRAM, on the inputs that it listed in EACH_INPUT.
#pragma once
#include "expression.cuh"
#include "numbering.cuh"
#include "sources.cuh"

constexpr int OPERANDS = 1 + INPUTS;

using Offsets = Pack<i64, OPERANDS>;

// The line of an input that EACH_INPUT visits.
#define INPUT_LINE(arguments, offset, step, operand, T, access, ...) \
  __VA_ARGS__::template line<T, access, VECTOR>((arguments).origins[operand], offset, step, (arguments).words)

// One vector of each input.
struct Inputs {
#define DECLARE(operand, T, access, ...) \
  decltype(__VA_ARGS__::template line<T, access, VECTOR>(nullptr, 0, 0, nullptr).raw(0, {})) input##operand;
  EACH_INPUT(DECLARE)
};

struct Arguments : Scalars {
  void* origins[OPERANDS];

  // Of the lines that start at `offsets`.
  __forceinline__ Inputs load(const Offsets& offsets, const i64* steps, i64 at, Span span) const {
#define LOAD_VECTOR(operand, ...) INPUT_LINE(*this, offsets[operand], steps[operand], operand, __VA_ARGS__).raw(at, span),
    return {EACH_INPUT(LOAD_VECTOR)};
  }

  // Of one element.
  __forceinline__ Inputs load(const Places<OPERANDS>& places) const {
    return load(each(offset_of, places), splat<OPERANDS>(1ll).at, 0, {0, 1});
  }

  __forceinline__ auto evaluate(const Inputs& inputs) const {
#define INPUT(operand) unpack(inputs.input##operand)
#define ENTRIES(operand) inputs.input##operand
#define RETURN(result) return result
    PROGRAM
  }
};

inline Offsets operator+(const Offsets& a, const Offsets& b) {
  return each([](i64 a, i64 b) { return a + b; }, a, b);
}
