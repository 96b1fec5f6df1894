// Rows held in registers.
//
// A row is cut into runs of LANES * DEPTH vectors. A short row is one run, of part of a warp; a longer one has a run
// per warp, and a slice of neighbouring runs per block. Lane l holds vectors l, l + LANES, ... of its run.
// The cut depends on the row's length and dtypes alone, and so do the bits of whatever is computed from it.
#pragma once
#include "grid.cuh"
#include "memory.cuh"
#include "space.cuh"

// Who shares a row.
enum class Team {
  Lanes,
  Block,
  Cluster,
  Grid,      // Any number of blocks, which meet in scratch memory.
  Revisit,   // The same blocks in a second launch, which finds the row's statistics there.
};

constexpr int RUN = LANES * DEPTH * VECTOR;

template <class T> using Tile = Pack<Raw<T, VECTOR>, DEPTH>;

template <int OPERANDS> struct Run {
  Index row;
  u32 slice;
  i64 start;                    // Its position in the row.
  int count;                    // Of its elements, which may be none.
  Pack<i64, OPERANDS> offsets;  // Of its first element.

  // Where this lane's vector k starts.
  static int at(int k) { return (k * LANES + threadIdx.x % LANES) * VECTOR; }
  Span all() const { return {0, count}; }

  // Unless rows are RAGGED, a vector is whole or absent, and the code for parts of one drops out.
  Span span(int k) const { return RAGGED ? all().after(at(k)) : Span{0, at(k) < count ? VECTOR : 0}; }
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

// Loads the elements of each vector k that are within `span(k)`. The rest come back as anything.
template <class T, Access A, class Spans> __forceinline__ Tile<T> load_tile(const Line<T, A, VECTOR>& line, Spans span) {
  return pack_of<DEPTH>([&](int k) { return line.raw(Run<1>::at(k), span(k)); });
}

// As above, with `pad` in place of the rest.
template <class T, Access A, class Spans>
__forceinline__ Tile<T> load_tile(const Line<T, A, VECTOR>& line, Spans span, Compute<T> pad) {
  Tile<T> tile = load_tile(line, span);
  if (span(0).covers(VECTOR) && span(DEPTH - 1).covers(VECTOR)) return tile;
  UNROLLED for (int k = 0; k < DEPTH; k++) {
    const Span own = span(k);
    if (!own.meets(0, VECTOR)) tile[k] = repack<T>(splat<VECTOR>(pad));
    else if (!own.covers(VECTOR)) tile[k] = repack<T>(padded(unpack(tile[k]), own, pad));
  }
  return tile;
}

__constant__ u32 unknown_zero;

// Unpacks afresh in each pass. Unless it believes that halves change in between, the compiler keeps them as f32,
// in twice the registers.
template <class T> __forceinline__ Pack<Compute<T>, VECTOR> reread(Raw<T, VECTOR>& raw) {
  if constexpr (is_half<T>) {
    UNROLLED for (int i = 0; i < raw.WORDS; i++) asm volatile("add.u32 %0, %0, %1;" : "+r"(raw.words[i]) : "r"(unknown_zero));
  }
  return unpack(raw);
}

// Stores `result(k)` as this lane's vector k, for each k in turn. Where the line is shifted, each lane completes an
// aligned vector with the end of its neighbour's.
template <class T, Access A, int OPERANDS, class Result>
__forceinline__ void store_tile(const Line<T, A, VECTOR>& line, const Run<OPERANDS>& run, Result result) {
  if constexpr (A != Access::Shifted) {
    UNROLLED for (int k = 0; k < DEPTH; k++) line.store(run.at(k), run.span(k), result(k));
  } else {
    constexpr int WORDS = Raw<T, VECTOR>::WORDS;
    const int lane = threadIdx.x % LANES, borrowed = line.lead() ? line.lead() : VECTOR;
    Raw<T, VECTOR> own{};
    UNROLLED for (int k = 0; k <= DEPTH; k++) {
      const Raw<T, VECTOR> previous = own;
      if (k < DEPTH) own = repack<T>(result(k));
      u32 words[2 * WORDS];
      UNROLLED for (int i = 0; i < WORDS; i++) {
        words[i] = from_lane<LANES>(lane == LANES - 1 ? previous.words[i] : own.words[i], lane + LANES - 1);
        words[WORDS + i] = own.words[i];
      }
      const int at = run.at(k) - borrowed;
      line.store(at, run.all().after(at), shifted<T, VECTOR>(words, (VECTOR - borrowed) * sizeof(T)));
    }
  }
}
