// The blocks that share a row, and how they meet in scratch. After the first meeting one of them goes on or, if they are
// a cluster, all may.
#pragma once
#include "grid.cuh"
#include "prelude.cuh"

class Slices {
  // Meetings take two sides in turn, since a block may post again while another still reads.
  char* posts;
  u32 side = 0;

  template <class T> __forceinline__ T* post(const T& value) {
    static_assert(sizeof(T) <= POST_BYTES);
    T* all = (T*)(posts + side * sharers * POST_BYTES);
    if (threadIdx.x == 0) all[place] = value;
    side ^= 1;
    return all;
  }

  template <class T> __forceinline__ T read(const T* all, const T& otherwise) const {
    return threadIdx.x % WARP < sharers ? all[threadIdx.x % WARP] : otherwise;
  }

  static void await_cluster() {
    if constexpr (ARCH >= 90) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  }

 public:
  // Those that still take part, and this block's place among them.
  u32 sharers, place;

  Slices(char* scratch, Index row, u32 count, u32 own) : posts(scratch + row * 2 * count * POST_BYTES), sharers(count), place(own) {}

  // Returns whether this block goes on, and then gives lane i of every warp the value of block i. The block also sees
  // what the others wrote before a barrier of their own. They are a cluster if there is no `counter`.
  template <class T> __forceinline__ bool meet_first(T& value, const T& otherwise, u32* counter, bool all_go_on) {
    const T* all = post(value);
    if (!counter) await_cluster();
    const bool is_chosen = counter ? __syncthreads_or(threadIdx.x == 0 && arrives_last(counter, sharers)) : place == 0;
    const bool stays_shared = all_go_on && !counter;
    if (!is_chosen && !stays_shared) return false;
    value = read(all, otherwise);
    if (!stays_shared) sharers = 1, place = 0;
    return true;
  }

  // A later meeting, of more than one.
  template <class T> __forceinline__ T meet(const T& value, const T& otherwise) {
    const T* all = post(value);
    await_cluster();
    return read(all, otherwise);
  }
};
