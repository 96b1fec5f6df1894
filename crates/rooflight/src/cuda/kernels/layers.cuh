// How the runs of a brick's lines join their statistics, as meetings.cuh has it for a block with one row.
//
// Neighbouring threads hold runs of neighbouring lines, and those that lie equally far along make a layer. States meet
// on a board in shared memory, which has a place for each thread.
#pragma once
#include "bricks.cuh"
#include "rows.cuh"

// Where the pieces of a strip meet. Each node of a tree has a state for each line of a brick.
struct StripTrees {
  MergeTrees trees;
  void* roots;        // For each statistic, of each line.
  u64 strips, lines;  // In the call.
};

class Layers {
  const Bricks& bricks;
  const Brick& brick;
  const StripTrees& scratch;
  void* const memory;
  bool has_met = false;

  // For each line, merges the states `get(line, i)` below `count` in groups of W, and calls `put(line, group, state)`.
  template <int W, class Statistic, class Get, class Put>
  __forceinline__ void merge(const Statistic& own, u32 count, Get get, Put put) const {
    const u32 lane = threadIdx.x % W;
#pragma unroll 1
    for (u32 first = 0; first < (count + W - 1) / W * u32(bricks.lines.value); first += blockDim.x / W) {
      Index group = first + threadIdx.x / W;
      const u32 line = bricks.lines.divide(group), member = group * W + lane;
      auto state = own.none();
      if (member < count) state = get(line, member);
      state = own.template merge<W>(state);
      if (lane == 0 && member < count) put(line, u32(group), state);
    }
  }

  template <class State> State& root(int statistic, Index line) const {
    return ((State*)((char*)scratch.roots + statistic * scratch.lines * BOARD_BYTES))[line];
  }

  // The last of each 32 pieces to arrive merges them and goes up, so no block waits.
  template <class Statistic, class State, class Run> __forceinline__ void climb(const Statistic& own, int statistic, State* board, const Run& run) const {
    const u32 lines = bricks.lines.value;
    const u64 before = (statistic * scratch.strips + brick.strip) * scratch.trees.nodes;
    State* level = (State*)((char*)scratch.trees.states + before * lines * BOARD_BYTES);
    u32* counters = scratch.trees.counters + before;
#pragma unroll 1
    for (u32 node = brick.piece, width = bricks.pieces(); width > 1; node /= WARP, width = (width + WARP - 1) / WARP) {
      const u32 first = node / WARP * WARP, siblings = min(width - first, WARP);
      if (threadIdx.x < lines) level[u64(node) * lines + threadIdx.x] = board[threadIdx.x];
      __syncthreads();
      counters += width;
      if (!__syncthreads_or(threadIdx.x == 0 && arrives_last(counters + node / WARP, siblings))) return;
      merge<WARP>(own, siblings, [&](u32 line, u32 i) { return level[u64(first + i) * lines + line]; },
                  [&](u32 line, u32, State state) { board[line] = state; });
      __syncthreads();
      level += u64(width) * lines;
    }
    if (threadIdx.x < lines && run.count) root<State>(statistic, run.row) = board[threadIdx.x];
  }

  template <class Statistic, class Run> __forceinline__ void meet_one(const Run& run, int statistic, Statistic& own) {
    using State = decltype(own.state);
    static_assert(sizeof(State) <= BOARD_BYTES);
    State* const board = (State*)memory;
    const u32 lines = bricks.lines.value;
    if (has_met) __syncthreads();
    has_met = true, board[threadIdx.x] = own.state;
    __syncthreads();
#pragma unroll 1
    for (u32 count = (brick.rows + RUN - 1) / RUN, gap = lines; count > 1; count = (count + MERGING_LANES - 1) / MERGING_LANES, gap *= MERGING_LANES) {
      merge<MERGING_LANES>(own, count, [&](u32 line, u32 i) { return board[i * gap + line]; },
                           [&](u32 line, u32 group, State state) { board[group * MERGING_LANES * gap + line] = state; });
      __syncthreads();
    }
    if constexpr (TEAM == Team::Grid) return climb(own, statistic, board, run);
    if constexpr (TEAM == Team::Cluster) {
      const auto join = [] { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); };
      const auto of_block = [&](u32 line, u32 block) {
        const State* remote;
        asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(board + line), "r"(block));
        return *remote;
      };
      join();
      merge<MAX_CLUSTER>(own, bricks.pieces(), of_block, [&](u32 line, u32, State state) { board[lines + line] = state; });
      join();
    }
    Index layer = threadIdx.x;
    own.state = board[(TEAM == Team::Cluster ? lines : 0) + bricks.lines.divide(layer)];
  }

 public:
  __forceinline__ Layers(const Bricks& bricks, const Brick& brick, const StripTrees& scratch, void* board)
      : bricks(bricks), brick(brick), scratch(scratch), memory(board) {}

  template <bool, class Run, class... Statistic> __forceinline__ void meet(const Run& run, int first, Statistic&... statistics) {
    if constexpr (TEAM != Team::Lanes) (meet_one(run, first++, statistics), ...);
  }

  template <class Run, class Statistic> __forceinline__ void recall(const Run& run, int number, Statistic& statistic) const {
    statistic.state = root<decltype(statistic.state)>(number, run.row);
  }
};
