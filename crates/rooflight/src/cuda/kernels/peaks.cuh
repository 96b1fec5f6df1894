// The peaks of a row's groups, each of GROUP neighbouring vectors. A warp takes a run of LOADS vectors a lane at a time.
#pragma once
#include "grades.cuh"
#include "searched_row.cuh"

constexpr int GROUP_LENGTH = GROUP * VECTOR;

constexpr int RUN_LENGTH = WARP * LOADS * VECTOR;

// Calls `put(group, peak)` for the groups of the run at a position, up to `end`. Most runs are WHOLE, and need no checks.
template <bool WHOLE, class Put> __forceinline__ void find_run_peaks(const SearchedRow& row, Index run, Index end, Put put) {
  constexpr int LANES = GROUP < WARP ? GROUP : WARP, STACKED = GROUP / LANES;
  static_assert(LOADS % STACKED == 0);
  const u32 lane = threadIdx.x % WARP;
  const Index first = run + lane * VECTOR;
  const auto line = row.from(first);
  const auto span = [&](int k) { return WHOLE ? Span{0, VECTOR} : row.span(first + k * WARP * VECTOR); };
  const auto raws = pack_of<LOADS>([&](int k) { return line.raw(k * WARP * VECTOR, span(k)); });
  const auto best_of = [&](int k) {
    return tree([](Element a, Element b) { return better(a, b); }, padded(unpack(raws[k]), span(k), worst_value<Element>()));
  };
  const auto peaks = pack_of<LOADS / STACKED>([&](int stack) {
    Element best = best_of(stack * STACKED);
    UNROLLED for (int k = 1; k < STACKED; k++) best = better(best, best_of(stack * STACKED + k));
    return least_of_lanes<LANES>(grade_of(best));
  });
  if (lane % LANES) return;
  UNROLLED for (int k = 0; k < LOADS; k += STACKED)
    if (WHOLE || first + k * WARP * VECTOR < end) put(u64(first / GROUP_LENGTH) + k * WARP / GROUP, peaks[k / STACKED]);
}

// The same between two positions, of which the first is a whole number of runs. A row's last group may be empty, and then
// is no better than any other.
template <class Put> __forceinline__ void find_peaks(const SearchedRow& row, Index start, Index end, Put put) {
#pragma unroll 1
  for (Index run = start + threadIdx.x / WARP * RUN_LENGTH; run < end; run += BLOCK / WARP * RUN_LENGTH) {
    if (row.covers(run, RUN_LENGTH)) find_run_peaks<true>(row, run, end, put);
    else find_run_peaks<false>(row, run, end, put);
  }
}
