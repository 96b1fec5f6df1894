// The operands of top-k, and how a chosen element reaches the results.
#pragma once
#include "grades.cuh"
#include "memory.cuh"
#include "space.cuh"

struct Operands {
  void *values, *x, *indices;
  Space<RANK, 3> rows;
  i64 length, steps[3];

  using Offsets = Pack<i64, 3>;

  Offsets offsets(Index row) const { return rows.locate(row).offsets; }
  Line<In, X_ACCESS, VECTOR> line(const Offsets& at) const { return {x, at[X], steps[X]}; }

  // Its grade gives an element back, unless it has lost the sign of a zero or the payload of a NaN.
  template <class T = Element> __forceinline__ Bits<In> element(const Offsets& at, Grade grade, Index index) const {
    const Grade falling = ASCENDING ? ~grade : grade;
    if constexpr (is_float<T>) {
      const T value = bit_cast<T>(lowest_with<Grade>(falling) >> DROPPED_BITS << DROPPED_BITS);
      const auto row = line(at);
      return fabs(value) > 0 ? repack<In>(splat<1>(value)).get(0) : row.first[index * row.step];
    } else {
      return falling ^ WORST >> is_signed<T>;
    }
  }

  __forceinline__ void choose(const Offsets& at, u32 rank, Grade grade, Index index) const {
    ((Bits<In>*)values)[at[OUT] + rank * steps[OUT]] = element(at, grade, index);
    ((Out*)indices)[at[INDICES] + rank * steps[INDICES]] = index;
  }
};
