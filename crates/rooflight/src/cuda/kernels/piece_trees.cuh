// How the pieces of a segment meet, for each column of a strip.
//
// They are the leaves of a tree. The last under a node posts that node's total, and a piece folds its elder siblings
// at each level, oldest first. So its number in the segment fixes the order, and it waits only for earlier tickets.
#pragma once
#include "lookback.cuh"
#include "pieces.cuh"

constexpr u32 RADIX = 1 << RADIX_BITS;

// F says how steps are folded: `add(sum, step)` into a Sum, which starts as `none()` and converts to a Step.
template <class F> struct PieceTrees {
  using Step = typename F::Step;
  using Sum = typename F::Sum;
  static constexpr int WORDS = sizeof(WordsOf<Step>) / 4;
  static_assert(4 * WORDS <= STEP_BYTES && sizeof(Sum) <= SUM_BYTES, "the host sets aside less memory");

  Chains chains;
  u64 tiles, nodes;  // In each strip.

  Ticket take_ticket() const { return LEVELS ? chains.take_ticket() : Ticket{blockIdx.x}; }

  // A node's slots lie word by word, each across the columns. Its number at its level is that of its last tile,
  // divided by its width: a tile posts for one segment at most, so no two nodes share it.
  struct Node {
    Slot<u32>* slots;

    Node next(u32 count) const { return {slots + u64(count) * (WORDS * COLUMNS)}; }

    __forceinline__ void post(Step step, u32 launch) const {
      const auto words = bit_cast<WordsOf<Step>>(step);
      UNROLLED for (int i = 0; i < WORDS; i++) slots[i * COLUMNS].post(words[i], launch);
    }

    // The totals of this node and those after it, of which `count` exist. All that are missing are polled at once.
    template <int N> __forceinline__ Pack<Step, N> wait(u32 count, u32 launch) const {
      Slot<u32> seen[N * WORDS] = {};
      const auto is_missing = [&](int i) { return i / WORDS < count && !seen[i].is_from(launch); };
      for (bool waits = true; waits;) {
        UNROLLED for (int i = 0; i < N * WORDS; i++) if (is_missing(i)) seen[i] = slots[i * COLUMNS].peek();
        waits = false;
        UNROLLED for (int i = 0; i < N * WORDS; i++) waits |= is_missing(i);
      }
      return pack_of<N>([&](int k) { return bit_cast<Step>(pack_of<WORDS>([&](int i) { return u32(seen[k * WORDS + i].words[0]); })); });
    }
  };

  __forceinline__ Node node(Index strip, u32 column, int level, u32 number) const {
    u64 before = strip * nodes + number;
#pragma unroll 1
    for (u32 width = tiles; level--; width = (width + RADIX - 1) / RADIX) before += width;
    return {(Slot<u32>*)chains.slots + before * (WORDS * COLUMNS) + column};
  }

  // The nodes that a tile is the first under, a level for each warp.
  __forceinline__ void prefetch(Index strip, u32 tile) const {
    constexpr u32 PER_SECTOR = SECTOR_BYTES / sizeof(Slot<u32>);
    const u32 level = threadIdx.x / WARP, width = 1 << level * RADIX_BITS;
    if (!LEVELS || tile & width - 1 || width >= tiles) return;
    const Node own = node(strip, 0, level, tile >> level * RADIX_BITS);
    for (u32 i = threadIdx.x % WARP * PER_SECTOR; i < WORDS * COLUMNS; i += WARP * PER_SECTOR) own.slots[i].prefetch();
  }

  static Sum& elders(int level, u32 column) {
    __shared__ Sum sums[LEVELS ? LEVELS : 1][LEVELS ? COLUMNS : 1];
    return sums[level][column];
  }

  // Run by the whole block, whose first layer has the `leaf` of a turn that goes on. It posts that and the nodes that
  // it completes, and if they are `wanted` leaves the elders for `through`, after a barrier. A warp takes levels from
  // the lowest up, or a post would wait for older tiles than those under it.
  __forceinline__ void look_back(Index strip, u32 tile, const Turn& turn, Step leaf, bool wanted, u32 launch) const {
    constexpr u32 WARPS = BLOCK / WARP, PER_LEVEL = (COLUMNS + WARP - 1) / WARP;
    // A word in flight takes two registers.
    constexpr int MOST = (BLOCK > 128 ? 10 : 20) / WORDS, BATCH = MOST < RADIX ? MOST : RADIX;
    if (turn.goes_on && threadIdx.x < COLUMNS) node(strip, threadIdx.x, 0, tile).post(leaf, launch);
#pragma unroll 1
    for (u32 task = threadIdx.x / WARP; int(task) < LEVELS * int(PER_LEVEL); task += WARPS) {
      const u32 level = task / PER_LEVEL, column = task % PER_LEVEL * WARP + threadIdx.x % WARP, shift = level * RADIX_BITS;
      if (u64(turn.piece) >> shift == 0) return;
      const bool completes = turn.goes_on && (turn.piece + 1 & (u64(RADIX) << shift) - 1) == 0;
      if (column >= COLUMNS || !(wanted || completes)) continue;
      const u32 number = turn.piece >> shift, rank = number % RADIX;
      const Node eldest = node(strip, column, level, (tile - turn.piece + (1u << shift) - 1 >> shift) + number - rank);
      const u32 count = rank + (completes && level);
      Sum sum = F::none();
#pragma unroll 1
      for (u32 first = 0; first < count; first += BATCH) {
        const auto steps = eldest.next(first).template wait<BATCH>(count - first, launch);
        UNROLLED for (int i = 0; i < BATCH; i++) {
          if (first + i < count) sum = F::add(sum, steps[i]);
          if (first + i + 1 == rank) elders(level, column) = sum;
        }
      }
      if (completes) node(strip, column, level + 1, tile >> shift >> RADIX_BITS).post(level ? sum : F::add(sum, leaf), launch);
    }
  }

  // From a step that starts with the piece to one that starts with its segment. A node's total is this very result
  // for its last row, which is why a running sum cannot fall from one piece to the next.
  static __forceinline__ Step through(u32 piece, u32 column, Step step) {
#pragma unroll 1
    for (int level = 0; LEVELS && piece; level++, piece /= RADIX)
      if (piece % RADIX) step = F::add(elders(level, column), step);
    return step;
  }
};
