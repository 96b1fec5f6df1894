// The prefix of a tile in a single-pass scan.
//
// Tiles are the leaves of a fixed tree, and the last tile under a node posts that node's total. A tile's prefix is
// the fold of its elder siblings at each level. So its bits never depend on timing, all its loads are issued at once,
// and it waits on a chain no longer than the tree is high.
#pragma once
#include "warp.cuh"

// A value in 32-bit pieces, each beside the number of the launch that wrote it. A piece and its stamp move as one
// word, so no fence is needed and nothing has to be cleared between launches.
template <class T> struct alignas(8 * sizeof(WordsOf<T>) / 4) Slot {
  static constexpr int PIECES = sizeof(WordsOf<T>) / 4;
  u64 words[PIECES];

  void post(T value, u32 launch) {
    const auto stamped = each([&](u32 piece) { return u64(launch) << 32 | piece; }, bit_cast<WordsOf<T>>(value));
    if constexpr (PIECES == 1) asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(this), "l"(stamped[0]));
    else asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(this), "l"(stamped[0]), "l"(stamped[1]));
  }

  Slot peek() const {
    Slot seen;
    if constexpr (PIECES == 1) asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(seen.words[0]) : "l"(this));
    else asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];" : "=l"(seen.words[0]), "=l"(seen.words[1]) : "l"(this));
    return seen;
  }

  bool is_from(u32 launch) const { return words[0] >> 32 == launch && words[PIECES - 1] >> 32 == launch; }
  T value() const { return bit_cast<T>(pack_of<PIECES>([&](int i) { return u32(words[i]); })); }
};

struct Ticket {
  u32 number, launch;
};

// The scratch of a scan. Its first word counts launches in the high half and tickets in the low one.
struct Chains {
  u64 *counter, *slots;
  u64 nodes;  // In each chain's tree.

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

  // Run by RADIX neighbouring lanes for each of a tile's COLUMNS. Posts `total`, and returns the fold of the
  // tiles before this one.
  template <int RADIX, int HEIGHT, int COLUMNS, class Fold, class T>
  __forceinline__ T look_back(Fold f, u32 chain, int column, u32 tile, u32 tiles, T total, u32 launch) const {
    const u32 lane = threadIdx.x % RADIX;
    Slot<T>* const tree = (Slot<T>*)slots + chain * nodes * COLUMNS + column;
    if (lane == 0) tree[u64(tile) * COLUMNS].post(total, launch);

    u32 own[HEIGHT], rank[HEIGHT];
    Slot<T> seen[HEIGHT];
    const auto sibling = [&](int level) { return tree[u64(own[level] - rank[level] + lane) * COLUMNS].peek(); };
    u32 start = 0;
    UNROLLED for (int level = 0; level < HEIGHT; level++) {
      own[level] = start + tile, rank[level] = tile % RADIX;
      if (lane < rank[level]) seen[level] = sibling(level);
      start += tiles, tile /= RADIX, tiles = (tiles + RADIX - 1) / RADIX;
    }

    T before = Fold::template identity<T>();
    bool youngest = true;
    UNROLLED for (int level = 0; level < HEIGHT; level++) {
      if (level && youngest && lane == 0) tree[u64(own[level]) * COLUMNS].post(f(before, total), launch);
      T elder = Fold::template identity<T>();
      if (lane < rank[level]) {
        while (!seen[level].is_from(launch)) seen[level] = sibling(level);
        elder = seen[level].value();
      }
      before = f(across_lanes<RADIX>(f, elder), before);
      youngest &= rank[level] == RADIX - 1;
    }
    return before;
  }
};
