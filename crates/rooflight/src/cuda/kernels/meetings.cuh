// How the runs of a row join their statistics. Up to MOST_MET of those share one meeting.
#pragma once
#include "cluster.cuh"
#include "rows.cuh"

template <int OPERANDS> class Meetings {
  using Across = Exchange<MOST_MET, STATE_BYTES, SIDES>;
  static constexpr int MERGING_LANES = MOST_WARPS > 16 ? 32 : MOST_WARPS > 8 ? 16 : MOST_WARPS > 4 ? 8 : 4;

  const Rows<OPERANDS>& rows;
  const MergeTrees& trees;
  // Meetings take the SIDES of shared memory in turn. A warp may go on to the next while another still reads this
  // one's, but not to the one after.
  u32 number = 0;

  void* board(int place) const {
    __shared__ u64 memory[SIDES][MOST_MET][WARP * STATE_BYTES / 8];
    return memory[number % SIDES][place];
  }

  template <class State> State* posts(int place) const {
    static_assert(sizeof(State) <= STATE_BYTES);
    return (State*)board(place);
  }

  // Those of the statistic of this number in the program.
  MergeTrees trees_of(u64 statistic) const {
    const u64 before = statistic * rows.space.count * trees.nodes;
    return {(char*)trees.states + before * STATE_BYTES, trees.counters + before, trees.nodes};
  }

  template <class F, class... Statistic> static __forceinline__ void in_turn(F f, Statistic&... statistics) {
    int place = 0;
    (f(statistics, place++), ...);
  }

 public:
  __forceinline__ Meetings(const Rows<OPERANDS>& rows, const MergeTrees& trees) : rows(rows), trees(trees) {}

  static __forceinline__ void prepare() {
    if constexpr (TEAM == Team::Cluster) Across::prepare();
  }

  // Gives each statistic its row's state. A Grid only leaves those in scratch, under the numbers from `first` on.
  // If the first warp can do ALL_THE_REST alone, the others end here.
  template <bool ALL_THE_REST, class... Statistic> __forceinline__ void meet(const Run<OPERANDS>& run, int first, Statistic&... statistics) {
    if constexpr (TEAM == Team::Lanes) return;
    const u32 lane = threadIdx.x % WARP, slices = rows.slices.value;
    in_turn([&](auto& own, int place) {
      if (lane == 0) posts<decltype(own.state)>(place)[threadIdx.x / WARP] = own.state;
    }, statistics...);
    __syncthreads();
    if (ALL_THE_REST && threadIdx.x >= WARP) asm volatile("exit;");
    in_turn([&](auto& own, int place) {
      const u32 warp = lane % MERGING_LANES;
      own.state = own.template merge<MERGING_LANES>(warp < blockDim.x / WARP ? posts<decltype(own.state)>(place)[warp] : own.none());
    }, statistics...);

    if constexpr (TEAM == Team::Cluster) {
      Across::open(number, slices * (sizeof statistics.state + ...));
      in_turn([&](auto& own, int place) { Across::send(number, place, own.state, run.slice, slices); }, statistics...);
      Across::await(number);
      in_turn([&](auto& own, int place) { own.state = own.template merge<WARP>(Across::received(number, place, own.none(), slices)); }, statistics...);
    }
    if (TEAM == Team::Grid && threadIdx.x < WARP) {
      in_turn([&](auto& own, int place) {
        trees_of(first + place).merge(run.row, run.slice, slices, own.state, own.none(), [&](auto part) { return own.template merge<WARP>(part); });
      }, statistics...);
    }
    number++;
  }

  // Gives a statistic the state that an earlier launch left.
  template <class Statistic> __forceinline__ void recall(const Run<OPERANDS>& run, int number, Statistic& statistic) const {
    statistic.state = trees_of(number).template root<decltype(statistic.state)>(run.row);
  }
};
