// From the statistics of each run to those of its row, for the kernels that normalise rows.
#pragma once
#include "cluster.cuh"
#include "tiles.cuh"

// `measure` gives a run's statistics, and `merge` those of a warp's 32 sets, in all its lanes.
// Returns false in a launch that only measures.
template <class State, int OPERANDS, class Measure, class Merge>
__forceinline__ bool row_statistics(const Rows<OPERANDS>& rows, const MergeTrees& trees, const Run<OPERANDS>& run,
                                    State& state, Measure measure, Merge merge) {
  if constexpr (TEAM == Team::Revisit) {
    state = trees.root<State>(run.row);
    return true;
  }
  if constexpr (TEAM == Team::Cluster) Exchange<State>::prepare();
  state = measure();
  if constexpr (TEAM != Team::Lanes) state = merge(gather_warps(state, State::none()));
  if constexpr (TEAM == Team::Cluster)
    state = merge(Exchange<State>::gather(state, State::none(), run.slice, rows.slices.value));
  static_assert(sizeof(State) <= STATE_BYTES);
  if (TEAM == Team::Grid && threadIdx.x < WARP)
    trees.merge(run.row, run.slice, rows.slices.value, state, State::none(), merge);
  return TEAM != Team::Grid;
}
