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

// Where in its run this lane's vector k starts.
inline int vector_at(int k) { return (k * LANES + threadIdx.x % LANES) * VECTOR; }

// What that vector has of a run's `span`. Without PARTS it is whole or absent, and the code for parts drops out.
template <bool PARTS> Span vector_span(Span span, int k) {
  return PARTS ? span.after(vector_at(k)) : Span{0, vector_at(k) < span.to ? VECTOR : 0};
}

// Word by word: choosing between two structs would put them in local memory.
template <class T> __forceinline__ T either(bool first, const T& a, const T& b) {
  return bit_cast<T>(each([&](u32 x, u32 y) { return first ? x : y; }, bit_cast<WordsOf<T>>(a), bit_cast<WordsOf<T>>(b)));
}

// The vector that starts `skipped` elements into `low`.
template <class T> __forceinline__ Raw<T, VECTOR> joined(const Raw<T, VECTOR>& low, const Raw<T, VECTOR>& high, int skipped) {
  u32 words[2 * Raw<T, VECTOR>::WORDS];
  UNROLLED for (int i = 0; i < low.WORDS; i++) words[i] = low.words[i], words[low.WORDS + i] = high.words[i];
  return shifted<T, VECTOR>(words, skipped * sizeof(T));
}

template <int OPERANDS> struct Run {
  Index row;
  u32 slice;
  i64 start;                    // Its position in the row.
  int count;                    // Of its elements, which may be none.
  Pack<i64, OPERANDS> offsets;  // Of its first element.

  Span all() const { return {0, count}; }
  Span span(int k) const { return vector_span<RAGGED>(all(), k); }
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

// Loads the elements of a run that are within `span`, which may cut vectors only if it has PARTS. The rest come back
// as anything. Where the line is shifted, each lane completes its vector from its neighbour's aligned one.
template <bool PARTS = RAGGED, class T, Access A>
__forceinline__ Tile<T> load_tile(const Line<T, A, VECTOR>& line, Span span) {
  if constexpr (A != Access::Shifted) {
    return pack_of<DEPTH>([&](int k) { return line.raw(vector_at(k), vector_span<PARTS>(span, k)); });
  } else {
    const int lane = threadIdx.x % LANES, lead = line.lead();
    const Line<T, Access::Aligned, VECTOR> aligned(line.first, -lead, 1);
    const auto units = pack_of<DEPTH + 1>([&](int k) { return aligned.raw(vector_at(k), span.after(vector_at(k) - lead)); });
    return pack_of<DEPTH>([&](int k) {
      return joined(units[k], from_lane<LANES>(either(lane, units[k], units[k + 1]), lane + 1), lead);
    });
  }
}

// As above, with `pad` in place of the rest.
template <bool PARTS = RAGGED, class T, Access A>
__forceinline__ Tile<T> load_tile(const Line<T, A, VECTOR>& line, Span span, Compute<T> pad) {
  Tile<T> tile = load_tile<PARTS>(line, span);
  if (span.covers(RUN)) return tile;
  UNROLLED for (int k = 0; k < DEPTH; k++) {
    const Span own = vector_span<PARTS>(span, k);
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
    UNROLLED for (int k = 0; k < DEPTH; k++) line.store(vector_at(k), run.span(k), result(k));
  } else {
    const int lane = threadIdx.x % LANES, borrowed = line.lead() ? line.lead() : VECTOR;
    Raw<T, VECTOR> own{};
    UNROLLED for (int k = 0; k <= DEPTH; k++) {
      const Raw<T, VECTOR> previous = own;
      if (k < DEPTH) own = repack<T>(result(k));
      const auto neighbour = from_lane<LANES>(either(lane == LANES - 1, previous, own), lane + LANES - 1);
      const int at = vector_at(k) - borrowed;
      line.store(at, run.all().after(at), joined(neighbour, own, VECTOR - borrowed));
    }
  }
}
