// Rows held in registers.
//
// A row is cut into runs of LANES * DEPTH vectors. A short row is one run, of part of a warp; a longer one has a run
// per warp, and a slice of neighbouring runs per block. Lane l holds vectors l, l + LANES, ... of its run.
// The cut depends on the row's length and dtypes alone, and so do the bits of whatever is computed from it.
// The Team, which shares a row, is described in tuning.rs.
#pragma once
#include "grid.cuh"
#include "memory.cuh"
#include "space.cuh"

constexpr int RUN = LANES * DEPTH * VECTOR;

template <class T> using Tile = Pack<Raw<T, VECTOR>, DEPTH>;

// Where in its run this lane's vector k starts.
inline int vector_at(int k) { return (k * LANES + threadIdx.x % LANES) * VECTOR; }

// What that vector has of a run's `span`. Without PARTS it is whole or absent, and the code for parts drops out.
template <bool PARTS> Span vector_span(Span span, int k) {
  return PARTS ? span.after(vector_at(k)) : Span{0, vector_at(k) < span.to ? VECTOR : 0};
}

template <int OPERANDS> struct Run {
  Index row;
  u32 slice;
  i64 start;                    // Its position in the row.
  int count;                    // Of its elements, which may be none.
  Pack<i64, OPERANDS> offsets;  // Of its first element.

  Span all() const { return {0, count}; }
  // A row within a warp is no deeper than it must be, so only its last vectors can be cut.
  Span span(int k) const {
    return TEAM == Team::Lanes && k < DEPTH - 1 ? Span{0, count ? VECTOR : 0} : vector_span<RAGGED>(all(), k);
  }
};

template <int OPERANDS> struct Rows {
  Space<RANK, OPERANDS> space;
  i64 length, steps[OPERANDS];
  Divisor slices;

  // The run of this thread, as a member of `block`. Backwards, a row's blocks take its slices from the last on.
  template <bool BACKWARDS = false> __forceinline__ Run<OPERANDS> run(u32 block, int run_length = RUN) const {
    Run<OPERANDS> run{block};
    if constexpr (TEAM == Team::Lanes) {
      run.row = run.row * (blockDim.x / LANES) + threadIdx.x / LANES;
      run.count = run.row < Index(space.count) ? length : 0;
    } else {
      if (TEAM != Team::Block) run.slice = slices.divide(run.row);
      const u32 slice = BACKWARDS ? slices.value - 1 - run.slice : run.slice;
      run.start = (i64(slice) * (blockDim.x / WARP) + threadIdx.x / WARP) * run_length;
      run.count = max(min(length - run.start, i64(run_length)), 0ll);
    }
    const auto row = space.locate(run.row);
    run.offsets = pack_of<OPERANDS>([&](int i) { return row.offsets[i] + run.start * steps[i]; });
    return run;
  }

  template <class T, Access A> Line<T, A, VECTOR> line(const void* origin, const Run<OPERANDS>& run, int operand) const {
    return {origin, run.offsets[operand], steps[operand]};
  }
};
