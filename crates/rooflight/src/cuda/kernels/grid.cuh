// How the blocks of one launch combine their results, in an order that does not depend on which runs first.
#pragma once
#include "warp.cuh"

// Whether the calling thread is the last of `expected` to arrive, and so sees what the others wrote before they did.
// It leaves the counter at zero for the next launch.
inline bool arrives_last(u32* counter, u32 expected) {
  u32 earlier;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(earlier) : "l"(counter), "r"(expected - 1) : "memory");
  return earlier == expected - 1;
}

// The scratch of a merge: a state and a zeroed counter for each node of each tree.
struct MergeTrees {
  void* states;
  u32* counters;
  u64 nodes;

  // Run by one warp of each block, with its leaf in the first lane. The last of each 32 siblings to arrive merges
  // them and goes up, so no block waits. Returns true in the warp that ends with the root, which is also stored.
  template <class State, class Merge>
  __forceinline__ bool merge(u64 tree, u32 node, u32 width, State& state, const State& identity, Merge merge_warp) const {
    const u32 lane = threadIdx.x % WARP;
    for (u64 level = tree * nodes;; node /= WARP) {
      if (lane == 0) ((State*)states)[level + node] = state;
      if (width == 1) return true;
      const u32 first = node / WARP * WARP, siblings = min(width - first, WARP);
      const bool last = lane == 0 && arrives_last(counters + level + width + node / WARP, siblings);
      if (!__any_sync(ALL_LANES, last)) return false;
      __syncwarp();  // A vote alone does not order the other lanes' loads after the arrival.
      state = merge_warp(lane < siblings ? ((State*)states)[level + first + lane] : identity);
      level += width, width = (width + WARP - 1) / WARP;
    }
  }

  // For a later launch.
  template <class State> State root(u64 tree) const { return ((State*)states)[(tree + 1) * nodes - 1]; }
};
