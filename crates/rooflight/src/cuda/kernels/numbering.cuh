// From a point's number to each operand's offset, in few enough instructions to do it for every element.
#pragma once
#include "space.cuh"

// An offset as wide as an Index. It wraps on the way, and is signed at the end.
template <int OPERANDS> using Places = Pack<Index, OPERANDS>;

inline i64 offset_of(Index place) { return Either<WIDE, i64, i32>(place); }

// Points in row-major order. Each time an axis moves on, the offsets take a jump, so no remainder is needed.
template <int AXES, int OPERANDS> struct Numbering {
  struct {
    Divisor points;  // In one step along it.
    i64 jumps[OPERANDS];
  } axes[AXES];

  __forceinline__ Places<OPERANDS> operator[](Index number) const {
    Places<OPERANDS> places{};
    UNROLLED for (int axis = 0; axis < AXES; axis++) {
      Index moves = number;
      if (axis < AXES - 1) axes[axis].points.divide(moves);
      UNROLLED for (int i = 0; i < OPERANDS; i++) places[i] += moves * Index(axes[axis].jumps[i]);
    }
    return places;
  }
};
