// Evaluates the expression that the host printed as PROGRAM, on the inputs that it listed in EACH_INPUT.
#pragma once
#include "expression.cuh"
#include "generators.cuh"
#include "space.cuh"

constexpr int OPERANDS = 1 + INPUTS;

using Offsets = Pack<i64, OPERANDS>;

// Where an input comes from.
struct Stored {
  template <class T, Access A> static Line<T, A, VECTOR> line(const void* origin, i64 offset, i64 step, const u64*) {
    return {origin, offset, step};
  }
};

template <class Generator, Distribution D, int SLOT> struct Drawn {
  template <class T, Access A>
  static DrawnLine<T, A, VECTOR, Generator, D> line(const void* origin, i64 offset, i64 step, const u64* words) {
    return {{words[SLOT], words[SLOT + 1]}, words[SLOT + 2], i64(u64(origin) / sizeof(T)) + offset, step};
  }
};

// The line of an input that EACH_INPUT visits.
#define INPUT_LINE(arguments, offset, step, operand, T, access, ...) \
  __VA_ARGS__::template line<T, access>((arguments).origins[operand], offset, step, (arguments).words)

// One vector of each input.
struct Inputs {
#define DECLARE(operand, T, ...) Raw<T, VECTOR> input##operand;
  EACH_INPUT(DECLARE)
};

struct Arguments : Scalars {
  void* origins[OPERANDS];

  // Of the lines that start at `offsets`.
  __forceinline__ Inputs load(const Offsets& offsets, const i64* steps, i64 at, Span span) const {
#define LOAD_VECTOR(operand, ...) INPUT_LINE(*this, offsets[operand], steps[operand], operand, __VA_ARGS__).raw(at, span),
    return {EACH_INPUT(LOAD_VECTOR)};
  }

  __forceinline__ auto evaluate(const Inputs& inputs) const {
#define INPUT(operand) unpack(inputs.input##operand)
#define RETURN(result) return result
    PROGRAM
  }
};

inline Offsets operator+(const Offsets& a, const Offsets& b) {
  return each([](i64 a, i64 b) { return a + b; }, a, b);
}
