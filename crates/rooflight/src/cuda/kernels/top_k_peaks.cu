// The peaks of rows that have more groups than one block could choose among. Each block takes one run for each warp.
#include "peaks.cuh"

struct Params {
  void* x;
  Space<RANK, X + 1> rows;
  i64 length, step;
  Divisor slices;
  Grade* peaks;
  u64 groups;
};

KERNEL(BLOCK) {
  constexpr Index SLICE = BLOCK * LOADS * VECTOR;
  Index row = blockIdx.x;
  const Index start = p.slices.divide(row) * SLICE;
  Grade* peaks = p.peaks + row * p.groups;
  const SearchedRow line({p.x, p.rows.locate(row).offsets[X], p.step}, p.length);
  find_peaks(line, start, min(start + SLICE, Index(p.groups * GROUP_LENGTH)),
             [&](u64 group, Grade peak) { peaks[group] = peak; });
}
