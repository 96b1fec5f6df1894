// What the stages that the host prints for a row program call, wherever its rows come from.
#pragma once
#include "expression.cuh"
#include "row_moments.cuh"
#include "sources.cuh"
#include "statistics.cuh"

using OwnRun = Run<OPERANDS>;

// The part of a run that must be loaded.
template <class Params> __forceinline__ Span visible(const Params& p, const OwnRun& run) {
  if (!CAUSAL) return run.all();
  const i64 end = run.offsets[QUERY] + p.first_end - run.start;
  const auto clamped = [&](i64 position) { return int(max(min(position, i64(run.count)), 0ll)); };
  return {clamped(end - p.window), clamped(end)};
}

template <class Any> __forceinline__ auto load_vector(const Any& line, const OwnRun& run, Span seen, int k) {
  return line.raw(vector_at(k), CAUSAL ? seen.after(vector_at(k)) : run.span(k));
}

template <class Any> __forceinline__ auto load_run(const Any& line, const OwnRun& run, Span seen) {
  if constexpr (LOADS_TILES<Any>) return load_tile<RAGGED || CAUSAL>(line, seen);
  else return pack_of<DEPTH>([&](int k) { return load_vector(line, run, seen, k); });
}

// No load passes a store, so a vector asks for the next one first.
template <class T, class Any> __forceinline__ void load_ahead(Tile<T>& tile, const Any& line, const OwnRun& run, Span seen, int k) {
  if (k == 0) tile[0] = load_vector(line, run, seen, 0);
  if (k + 1 < DEPTH) tile[k + 1] = load_vector(line, run, seen, k + 1);
}

template <class T, Access A> __forceinline__ void prefetch_run(const Line<T, A, VECTOR>& line, const OwnRun& run) {
  if (line.DENSE && threadIdx.x % LANES == 0) prefetch_units(u64(line.first), u64(line.first + run.count));
}

// An output per element. Vectors that must be shifted wait for the whole tile.
template <class T, Access A> struct Writer {
  Line<T, A, VECTOR> line;
  Tile<T> tile;

  template <class From> __forceinline__ void put(const OwnRun& run, int k, const Pack<From, VECTOR>& values) {
    if (line.SHIFTED) tile[k] = repack<T>(values);
    else line.store(vector_at(k), run.span(k), values);
  }

  __forceinline__ void finish(const OwnRun& run) const {
    if constexpr (Line<T, A, VECTOR>::SHIFTED) store_tile(line, run, [&](int k) { return tile[k]; });
  }
};

template <class T, class From> __forceinline__ void store_for_row(void* origin, i64 offset, const OwnRun& run, const Pack<From, 1>& value) {
  if (run.count && run.start == 0 && threadIdx.x % LANES == 0) Line<T, Access::Aligned, 1>(origin, offset, 1).store(0, {0, 1}, value);
}
