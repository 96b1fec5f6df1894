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

  // A grade has lost the sign of a zero and the payload of a NaN, so the value is read again.
  __forceinline__ void choose(const Offsets& at, u32 rank, Index index) const {
    const auto row = line(at);
    const Bits<In> bits = row.first[index * row.step];
    ((Bits<In>*)values)[at[OUT] + rank * steps[OUT]] = same<In, bool> ? bits != 0 : bits;
    ((Out*)indices)[at[INDICES] + rank * steps[INDICES]] = index;
  }
};
