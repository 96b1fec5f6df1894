// Sorts of anything that has `<`, least first: within a thread, and in a block's shared memory.
#pragma once
#include "prelude.cuh"

template <class T> __forceinline__ void order(T& first, T& second) {
  const T a = first, b = second;
  first = min(a, b), second = max(a, b);
}

// Merges the sorted halves of every STEP-th item of the SIZE from FIRST on. Those past the pack count as the greatest.
template <int FIRST, int SIZE, int STEP, class T, int N> __forceinline__ void merge_odd_even(Pack<T, N>& items) {
  if constexpr (2 * STEP < SIZE) {
    merge_odd_even<FIRST, SIZE, 2 * STEP>(items), merge_odd_even<FIRST + STEP, SIZE, 2 * STEP>(items);
    UNROLLED for (int i = FIRST + STEP; i + STEP < FIRST + SIZE && i + STEP < N; i += 2 * STEP) order(items[i], items[i + STEP]);
  } else if constexpr (FIRST + STEP < N) {
    order(items[FIRST], items[FIRST + STEP]);
  }
}

// Batcher's network.
template <int FIRST = 0, int SIZE = 32, class T, int N> __forceinline__ void sort(Pack<T, N>& items) {
  static_assert(N <= 32);
  if constexpr (SIZE > 1 && FIRST < N) {
    sort<FIRST, SIZE / 2>(items), sort<FIRST + SIZE / 2, SIZE / 2>(items);
    if constexpr (FIRST + SIZE / 2 < N) merge_odd_even<FIRST, SIZE, 1>(items);
  }
}

// Items in shared memory, no two of them equal. `T::last()` is above them all.
template <class T, int ROOM> class Shelf {
  static_assert(ROOM % 16 == 0);
  // A thread holds 2^STAGES items, and takes them through that many stages of a bitonic sort.
  static constexpr int STAGES = 3, HELD = 1 << STAGES;

  T slots[ROOM];

  // Spreads every stride over the banks. It distributes over `^`.
  static u32 slot(u32 place) { return place ^ (place >> STAGES & 15); }

  // Has `work` order each set of items whose places differ only in the STAGES bits from `bit` up. If it is `mirrored`, the
  // upper half of a set has the bits below those inverted.
  template <class Work> __forceinline__ void in_sets(u32 count, int bit, bool mirrored, Work work) {
    const u32 below = (1 << bit) - 1;
#pragma unroll 1
    for (u32 set = threadIdx.x;; set += BLOCK) {
      const u32 first = (set & ~below) << STAGES | (set & below);
      if (first >= count) break;
      const auto apart = [&](u32 i) { return i << bit | (mirrored && i >= HELD / 2 ? below : 0); };
      const auto has = [&](u32 i) { return (first ^ apart(i)) < count; };
      auto items = splat<HELD>(T::last());
      UNROLLED for (int i = 0; i < HELD; i++)
        if (has(i)) items[i] = slots[slot(first) ^ slot(apart(i))];
      work(items);
      UNROLLED for (int i = 0; i < HELD; i++)
        if (has(i)) slots[slot(first) ^ slot(apart(i))] = items[i];
    }
    __syncthreads();
  }

  template <bool MIRRORED> __forceinline__ void merge(u32 count, int bit) {
    in_sets(count, bit, MIRRORED, [](Pack<T, HELD>& items) {
      UNROLLED for (int stage = STAGES - 1; stage >= 0; stage--) {
        const int partner = MIRRORED && stage == STAGES - 1 ? HELD - 1 : 1 << stage;
        UNROLLED for (int i = 0; i < HELD; i++)
          if (i < (i ^ partner)) order(items[i], items[i ^ partner]);
      }
    });
  }

 public:
  T& operator[](u32 place) { return slots[slot(place)]; }

  // Sorts the first `count`, between two barriers of which it has the second. Every exchange puts the lesser item
  // first, so the count need not be a power of two.
  __forceinline__ void sort(u32 count) {
    in_sets(count, 0, false, [](Pack<T, HELD>& items) { ::sort(items); });
#pragma unroll 1
    for (int top = 1; HELD / 2 << top < count; top++) {
      merge<true>(count, top);
      // A stage that is taken twice changes nothing.
#pragma unroll 1
      for (int bit = top; bit > 0; bit -= STAGES) merge<false>(count, max(bit - STAGES, 0));
    }
  }
};
