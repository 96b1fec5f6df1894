// The prefix of a tile in a single-pass scan.
//
// Each tile posts its total, and then folds a set of posts that its position alone fixes, in a fixed order. So its
// bits never depend on timing, and all its loads are in flight at once.
#pragma once
#include "prelude.cuh"
#include "warp.cuh"

// A value in 32-bit pieces, each beside the number of the launch that wrote it. A piece and its stamp move as one
// word, so no fence is needed and nothing has to be cleared between launches.
template <class T> struct alignas(sizeof(T) > 4 ? 16 : 8) Slot {
  static constexpr int PIECES = sizeof(WordsOf<T>) / 4;
  static_assert(8 * PIECES <= SLOT_BYTES);
  u64 words[PIECES];

  void post(T value, u32 launch) {
    const auto stamped = each([&](u32 piece) { return u64(launch) << 32 | piece; }, bit_cast<WordsOf<T>>(value));
    if constexpr (PIECES == 1) asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(words), "l"(stamped[0]));
    UNROLLED for (int i = 0; i + 1 < PIECES; i += 2)
      asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(words + i), "l"(stamped[i]), "l"(stamped[i + 1]));
  }

  Slot peek() const {
    Slot seen;
    if constexpr (PIECES == 1) asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(seen.words[0]) : "l"(words));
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
};

struct Ticket {
  u32 number, launch;
};

// The scratch of a scan. Its first word counts launches in the high half and tickets in the low one.
struct Chains {
  u64 *counter, *slots;
  u64 nodes;  // Slots in each chain.

  // Tiles go out in the order in which blocks start, so a block waits only for running ones.
  __forceinline__ Ticket take_ticket() const {
    __shared__ u64 drawn;
    if (threadIdx.x == 0) {
      drawn = atomicAdd(counter, 1);
      if (u32(drawn) == gridDim.x - 1) atomicAdd(counter, (1ull << 32) - gridDim.x);
    }
    __syncthreads();
    return {u32(drawn), u32(drawn >> 32) + 1};
  }

  // The fold of the tiles before this one, where a whole block looks back for one value. Each thread takes the total
  // of one earlier tile, and the last takes the prefix through its tile, which has long been posted.
  template <class Fold, class T> __forceinline__ T through_window(Fold f, u32 chain, u32 tile, T total, u32 launch) const {
    // A sector each, so that a post does not disturb those who poll for its neighbours'.
    struct alignas(SLOT_BYTES) Lone : Slot<T> {};
    Lone *const totals = (Lone*)slots + chain * nodes, *const prefixes = totals + nodes / 2;
    if (threadIdx.x == 0) totals[tile].post(total, launch);
    const T identity = Fold::template identity<T>();
    T before = identity;
    if (threadIdx.x < tile) {
      const Slot<T>* slot = (threadIdx.x == blockDim.x - 1 ? prefixes : totals) + (tile - 1 - threadIdx.x);
      before = slot->wait(slot->peek(), launch);
    }
    before = gather_warps<Chains>(warp_reduce<WARP>(f, before), identity);
    before = from_lane<WARP>(warp_reduce<THREADS / WARP>(f, before), 0);
    if (threadIdx.x == 0) prefixes[tile].post(f(before, total), launch);
    return before;
  }

  // The same, where only RADIX lanes look back for each of a tile's COLUMNS: too few for prefixes to keep ahead of.
  // Tiles are the leaves of a tree, the last under a node posts that node's total, and a tile folds its elder
  // siblings at each level.
  template <int RADIX, int HEIGHT, int COLUMNS, class Fold, class T>
  __forceinline__ T through_tree(Fold f, u32 chain, int column, u32 tile, u32 tiles, T total, u32 launch) const {
    const u32 lane = threadIdx.x % RADIX;
    Slot<T>* const tree = (Slot<T>*)slots + chain * nodes * COLUMNS + column;
    if (lane == 0) tree[u64(tile) * COLUMNS].post(total, launch);

    u32 own[HEIGHT], rank[HEIGHT];
    Slot<T> seen[HEIGHT];
    const auto sibling = [&](int level) { return tree + u64(own[level] - rank[level] + lane) * COLUMNS; };
    u32 start = 0;
    UNROLLED for (int level = 0; level < HEIGHT; level++) {
      own[level] = start + tile, rank[level] = tile % RADIX;
      if (lane < rank[level]) seen[level] = sibling(level)->peek();
      start += tiles, tile /= RADIX, tiles = (tiles + RADIX - 1) / RADIX;
    }

    T before = Fold::template identity<T>();
    bool youngest = true;
    UNROLLED for (int level = 0; level < HEIGHT; level++) {
      if (level && youngest && lane == 0) tree[u64(own[level]) * COLUMNS].post(f(before, total), launch);
      const T elder = lane < rank[level] ? sibling(level)->wait(seen[level], launch) : Fold::template identity<T>();
      before = f(warp_reduce<RADIX>(f, elder), before);
      youngest &= rank[level] == RADIX - 1;
    }
    return before;
  }
};
