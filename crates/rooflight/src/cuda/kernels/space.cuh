// Kernel parameters, and how a flat index becomes each operand's offset.
//
// A kernel takes one struct, which the host builds a word at a time and by name: see params.rs.
#pragma once
#include "prelude.cuh"

// From sm_90 on a kernel is launched while the one before it drains, and must wait here before it touches memory.
// That keeps the stream's order, and saves one or two microseconds.
inline void await_stream() {
  if constexpr (ARCH >= 90) asm volatile("griddepcontrol.wait;" ::: "memory");
}

// Declares the kernel. Its launch bounds are the arguments.
#define KERNEL(...)                                                                       \
  ASSERT_PARAMS                                                                           \
  __forceinline__ void body(const Params& p);                                             \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) KERNEL_NAME(const Params p) { \
    await_stream();                                                                       \
    body(p);                                                                              \
  }                                                                                       \
  __forceinline__ void body(const Params& p)

// Counts vectors, rows or blocks, and the elements that an argmax chooses among. Its top bit is always clear.
using Index = Either<WIDE, u64, u32>;

// A number that the host holds as f64 and has rounded to the kernel's compute type.
template <class T> struct Word {
  u64 bits;
  operator T() const { return bit_cast<T>(bits); }
};

// Divides by a multiplication and a shift.
struct Divisor {
  u64 value, multiplier, shift;

  // Leaves the quotient in `n`, and returns the remainder.
  Index divide(Index& n) const {
    const Index high = WIDE ? __umul64hi(n, multiplier) : __umulhi(n, multiplier);
    const Index quotient = (high + n) >> u32(shift), remainder = n - quotient * Index(value);
    n = quotient;
    return remainder;
  }
};

template <int OPERANDS> struct Point {
  Pack<i64, OPERANDS> offsets;
  Index innermost;  // Its index along the last axis.
};

// Points in row-major order.
template <int AXES, int OPERANDS> struct Space {
  u64 count;
  struct {
    Divisor extent;
    i64 strides[OPERANDS];
  } axes[AXES];

  __forceinline__ Point<OPERANDS> locate(Index number) const {
    Point<OPERANDS> point{};
    UNROLLED for (int axis = AXES - 1; axis >= 0; axis--) {
      const Index index = axis ? axes[axis].extent.divide(number) : number;
      if (axis == AXES - 1) point.innermost = index;
      UNROLLED for (int i = 0; i < OPERANDS; i++) point.offsets[i] += index * axes[axis].strides[i];
    }
    return point;
  }
};

// Lines cut into vectors, with one point per vector.
template <int AXES, int OPERANDS> struct Vectors {
  Space<AXES, OPERANDS> space;  // Its last axis counts a line's vectors, with strides of 0.
  i64 length, steps[OPERANDS];

  struct Vector {
    Pack<i64, OPERANDS> offsets;  // Of its line.
    i64 at, length;               // The length is 0 past the last vector.
  };

  __forceinline__ Vector operator[](Index number) const {
    const auto point = space.locate(number);
    auto offsets = AXES > 1 ? point.offsets : Pack<i64, OPERANDS>{};
    return {offsets, i64(point.innermost) * VECTOR, number < Index(space.count) ? length : 0};
  }
};
