// The state before a tile in a single-pass scan.
//
// Each tile posts its total, and then folds a set of posts that its position alone fixes, oldest first. So its bits
// never depend on timing, and all its loads are in flight at once.
#pragma once
#include "prelude.cuh"
#include "running.cuh"
#include "warp.cuh"

// A value in 32-bit pieces, each beside the number of the launch that wrote it. A piece and its stamp move as one
// word, so no fence is needed and nothing has to be cleared between launches.
template <class T> struct alignas(sizeof(T) > 4 ? 16 : 8) Slot {
  static constexpr int PIECES = sizeof(WordsOf<T>) / 4;
  u64 words[PIECES];

  // Unless L2 has the slot by then, the first poll waits for memory, and the post for that.
  void prefetch() const { asm volatile("prefetch.global.L2 [%0];" ::"l"(words)); }

  void post(T value, u32 launch) {
    const auto stamped = each([&](u32 piece) { return u64(launch) << 32 | piece; }, bit_cast<WordsOf<T>>(value));
    if constexpr (PIECES % 2) asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(words + PIECES - 1), "l"(stamped[PIECES - 1]));
    UNROLLED for (int i = 0; i + 1 < PIECES; i += 2)
      asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(words + i), "l"(stamped[i]), "l"(stamped[i + 1]));
  }

  Slot peek() const {
    Slot seen;
    if constexpr (PIECES % 2) asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(seen.words[PIECES - 1]) : "l"(words + PIECES - 1));
    UNROLLED for (int i = 0; i + 1 < PIECES; i += 2)
      asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];" : "=l"(seen.words[i]), "=l"(seen.words[i + 1]) : "l"(words + i));
    return seen;
  }

  bool is_from(u32 launch) const {
    bool whole = true;
    UNROLLED for (int i = 0; i < PIECES; i++) whole &= words[i] >> 32 == launch;
    return whole;
  }

  // `seen` is an earlier peek.
  T wait(Slot seen, u32 launch) const {
    while (!seen.is_from(launch)) seen = peek();
    return bit_cast<T>(pack_of<PIECES>([&](int i) { return u32(seen.words[i]); }));
  }
  T wait(u32 launch) const { return wait(peek(), launch); }
};

// As `warp_inclusive_scan`. A fold that can escape its range is taken in haste first, and seldom again with care.
template <class R> __forceinline__ typename R::Step scan_of_warp(typename R::Step step) {
  using Step = typename R::Step;
  if constexpr (R::ESCAPES) {
    const Step hasty = warp_inclusive_scan([](Step earlier, Step later) { return earlier.template then<false>(later); }, step);
    if (__builtin_expect(__all_sync(ALL_LANES, !step.flags() & hasty.is_finite()), 1)) return hasty;
    const u32 lane = threadIdx.x % WARP;
#pragma unroll 1
    for (int size = 1; size < WARP; size *= 2) {
      const Step earlier = from_lane(step, rooflight::detail::end_of_earlier<false>(lane, size));
      if (lane & size) step = R::combine(earlier, step);
    }
    return step;
  } else {
    return warp_inclusive_scan([](Step earlier, Step later) { return R::combine(earlier, later); }, step);
  }
}

struct Ticket {
  u32 number, launch;
};

// The scratch of a scan. Its first word counts launches in the high half and tickets in the low one.
struct Chains {
  u64 *counter, *slots;
  u64 stall;  // How many nanoseconds tests make some tiles wait.

  // Tiles go out in the order in which blocks start, so a block waits only for running ones.
  __forceinline__ Ticket take_ticket() const {
    __shared__ u64 drawn;
    if (threadIdx.x == 0) {
      drawn = atomicAdd(counter, 1);
      if (u32(drawn) == gridDim.x - 1) atomicAdd(counter, (1ull << 32) - gridDim.x);
      if (stall && rooflight::detail::mix(u32(drawn) + u32(drawn >> 32) * gridDim.x) % 4 == 0) __nanosleep(stall);
    }
    __syncthreads();
    return {u32(drawn), u32(drawn >> 32) + 1};
  }

  // The states at the ends of a `tile`, where a block of THREADS looks back for one value. The tiles of a chain have
  // consecutive tickets, and `start` is the state before the first. Only one tile of a block may look back, and only
  // one may post. Each post is waited for only by later tickets.
  //
  // Tiles combine as `warp_inclusive_scan` does in groups of 32, and the carry takes one group after another. The
  // first warps read the tiles of the latest groups. The last one reads what the last tile of each older group found,
  // and the carry before those, which has long been posted.
  template <class R>
  __forceinline__ Ends<typename R::State> through_window(Ticket ticket, u32 tile, typename R::Step total, typename R::State start,
                                                         bool posts = true) const {
    using Step = typename R::Step;
    using State = typename R::State;
    using Carry = typename R::Carry;
    // Long steps are slow to poll for and to fold, so their window is narrower.
    constexpr u32 LATEST = sizeof(Step) > 16 ? 2 : 3, OLDER = sizeof(Step) > 16 ? 2 : 4, AHEAD = 128;
    // Whole sectors, so that a post does not disturb those who poll for its neighbours'.
    struct alignas(SECTOR_BYTES) StepSlot : Slot<Step> {};
    struct alignas(SECTOR_BYTES) CarrySlot : Slot<Carry> {};
    static_assert(2 * sizeof(StepSlot) + sizeof(CarrySlot) <= WINDOW_TILE_BYTES);
    const u32 first = ticket.number - tile, launch = ticket.launch;
    StepSlot *const totals = (StepSlot*)slots + first, *const from_group = totals + gridDim.x;
    CarrySlot* const carries = (CarrySlot*)((StepSlot*)slots + 2ull * gridDim.x) + first;

    if (posts && threadIdx.x == 0) {
      totals[tile].post(total, launch);
      if (ticket.number + AHEAD < gridDim.x) totals[tile + AHEAD].prefetch(), from_group[tile + AHEAD].prefetch(), carries[tile + AHEAD].prefetch();
    }
    Carry carry = start;
    Ends<Step> in_group{R::identity(), total};
    if (tile) {
      __shared__ Step groups[LATEST + 1], own_group[2];
      __shared__ Carry before_latest;
      const u32 warp = warp_number(), lane = threadIdx.x % WARP, group = tile / WARP, latest = min(group, LATEST);
      if (warp <= latest) {
        const u32 other = (group - warp) * WARP + lane;
        Step step = total;
        if (other < tile) step = totals[other].wait(launch);
        __syncwarp();
        step = scan_of_warp<R>(step);
        if (posts && other == tile) from_group[tile].post(step, launch);
        if (lane == WARP - 1) groups[warp] = step;
        if (other + 1 == tile || other == tile) own_group[other == tile] = step;
      } else if (warp == THREADS / WARP - 1 && group > LATEST) {
        const u32 older = min(group - LATEST, OLDER), oldest = (group - LATEST - older) * WARP;
        const Slot<Carry> seen = carries[oldest].peek();
        Step step = R::identity();
        if (lane < older) step = from_group[oldest + lane * WARP + WARP - 1].wait(launch);
        carry = carries[oldest].wait(seen, launch);
        __syncwarp();
#pragma unroll 1
        for (u32 i = 0; i < older; i++) carry = R::advance(carry, from_lane(step, i));
        before_latest = carry;
      }
      __syncthreads();
      carry = start;
      if (group > LATEST) carry = before_latest;
      UNROLLED for (u32 i = LATEST; i; i--)
        if (i <= latest) carry = R::advance(carry, groups[i]);
      if (tile % WARP) in_group.before = own_group[0];
      in_group.after = own_group[1];
    } else if (posts && threadIdx.x == 0) {
      from_group[0].post(total, launch);
    }
    if (posts && threadIdx.x == 0) carries[tile].post(carry, launch);
    return {tile ? State(R::advance(carry, in_group.before)) : start, State(R::advance(carry, in_group.after))};
  }
};
