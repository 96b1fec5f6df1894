// Asks for a run while the one before it is being computed. Blocks that stay are too few to hide the wait otherwise.
#pragma once
#include "cluster.cuh"
#include "rows.cuh"

// Brings it into L2.
template <class T, Access A, int OPERANDS> __forceinline__ void announce(const Line<T, A, VECTOR>& line, const Run<OPERANDS>& run) {
  UNROLLED for (int k = 0; k < DEPTH; k++)
    if (line.DENSE && run.span(k).meets(0, VECTOR)) asm volatile("prefetch.global.L2 [%0];" ::"l"(line.first + vector_at(k)));
}

// Brings it into shared memory, from sm_80 on. A thread reads only what it asked for, so there is no barrier.
template <int OPERAND, class T> struct Inbox {
  static_assert(VECTOR * sizeof(T) == 16);

  static uint4* place(int k) {
    __shared__ uint4 units[DEPTH][MOST_WARPS * WARP];
    return &units[k][threadIdx.x];
  }

  template <int OPERANDS> static __forceinline__ void order(const Line<T, Access::Aligned, VECTOR>& line, const Run<OPERANDS>& run) {
    UNROLLED for (int k = 0; k < DEPTH; k++)
      if (run.span(k).meets(0, VECTOR))
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(local(place(k))), "l"(line.first + vector_at(k)) : "memory");
  }

  // Vectors outside the run come back as anything.
  static __forceinline__ Tile<T> collect() {
    return pack_of<DEPTH>([&](int k) { return bit_cast<Raw<T, VECTOR>>(uint4(*place(k))); });
  }
};

inline void await_orders() { asm volatile("cp.async.wait_all;" ::: "memory"); }
