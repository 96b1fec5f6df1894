// An operand's part of a brick in shared memory, and how a block moves it there or back.
//
// It is a set of runs, each of which is one stretch of memory. Every element lies as far into a vector in its room as it
// does in memory, so runs move as aligned vectors wherever they start. All that is here counts bytes.
#pragma once
#include "memory.cuh"
#include "space.cuh"
#include "warp.cuh"

inline char* shared_at(int offset) { return (char*)shared_units + offset; }

// A number that is another in the last bricks along one axis.
struct Ragged {
  u64 edge;
  i64 usual, last;

  int at(u32 edges) const { return edges & u32(edge) ? int(last) : int(usual); }
};

class Room {
  static int floor(int at) { return at & -VECTOR_BYTES; }
  static int ceil(int at) { return floor(at + VECTOR_BYTES - 1); }

  // A thread takes the same unit of run after run, along the first axis. Or of a lone run it takes unit after unit.
  struct Trail {
    char* global;
    int shared, left;
  };

  // `place(unit, from, to)` tells where that unit of a run starts, and before what it must.
  template <class Divide, class Place, class Follow>
  __forceinline__ void each_trail(char* origin, u32 edges, u32 per_run, Divide divide, Place place, Follow follow) const {
#pragma unroll 1
    for (u32 number = threadIdx.x; number < per_run * u32(abreast); number += blockDim.x) {
      Index rest = number;
      const int unit = divide(rest);
      Trail run{origin, start(origin)};
      UNROLLED for (int i = 0; i < ROOM_RANK; i++) {
        const u32 index = i + 1 < ROOM_RANK ? axes[i].side.divide(rest) : rest;
        const int left = axes[i].count.at(edges) - index;
        run = {run.global + index * axes[i].stride, int(run.shared + index * int(axes[i].pitch)), i == 0 ? left : left > 0 ? run.left : 0};
      }
      const Span own = place(unit, run.shared + from.at(edges), run.shared + to.at(edges));
      follow(Trail{run.global + (own.from - run.shared), own.from, is_lone ? own.to - own.from : own.from < own.to ? run.left : 0});
    }
  }

  void advance(Trail& trail) const { trail = {trail.global + leap.stride, trail.shared + int(leap.pitch), trail.left - int(leap.count)}; }

  template <class Place, class Follow> __forceinline__ void by_vectors(char* origin, u32 edges, Place place, Follow follow) const {
    each_trail(origin, edges, vectors.value, [&](Index& number) { return vectors.divide(number); }, place, follow);
  }

  // With a few loads under way at once.
  template <class Unit, bool STORES> __forceinline__ void copy(Trail trail, char* shared) const {
    constexpr int BATCH = 4;
#pragma unroll 1
    while (trail.left > 0) {
      Trail trails[BATCH];
      Unit held[BATCH];
      UNROLLED for (int k = 0; k < BATCH; k++) {
        trails[k] = trail, advance(trail);
        __builtin_assume(__isGlobal(trails[k].global));
        if (trails[k].left > 0) held[k] = *(Unit*)(STORES ? shared + trails[k].shared : trails[k].global);
      }
      UNROLLED for (int k = 0; k < BATCH; k++)
        if (trails[k].left > 0) *(Unit*)(STORES ? trails[k].global : shared + trails[k].shared) = held[k];
    }
  }

 public:
  u64 first;        // Where the brick's first element would lie if it were aligned.
  Ragged from, to;  // A run's ends, from its own first element.
  Divisor vectors;  // That threads take of one run at once.
  u64 abreast;      // The runs that they take at once.
  u64 is_lone, has_ends;
  // Those from run to run.
  struct {
    Divisor side;
    Ragged count;
    i64 stride, pitch;
  } axes[ROOM_RANK];
  struct {
    i64 count, stride, pitch;
  } leap;
  i64 pitches[RANK + 1];  // In elements, along the axes of the brick.

  // Where the brick's first element lies, which in memory is at `origin`.
  int start(const void* origin) const { return int(first) + u32(u64(origin)) % VECTOR_BYTES; }

  // `await_rooms` completes it.
  __forceinline__ void fetch(char* origin, u32 edges) const {
    const auto covering = [](int unit, int from, int to) { return Span{floor(from) + unit * VECTOR_BYTES, to}; };
    by_vectors(origin, edges, covering, [&](Trail trail) {
      if constexpr (ARCH < 80) return copy<uint4, false>(trail, shared_at(0));
#pragma unroll 1
      for (; ARCH >= 80 && trail.left > 0; advance(trail))
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(shared_at(trail.shared)))), "l"(trail.global));
    });
  }

  template <int SIZE> __forceinline__ void store(char* origin, u32 edges) const {
    char* const shared = pinned(shared_at(0));
    const auto whole = [](int unit, int from, int to) { return Span{ceil(from) + unit * VECTOR_BYTES, floor(to)}; };
    by_vectors(origin, edges, whole, [&](Trail trail) { copy<uint4, true>(trail, shared); });
    if (!has_ends) return;
    // What lies before a run's first whole vector, and after its last.
    constexpr int PER_END = VECTOR_BYTES / SIZE;
    const auto divide = [](Index& number) {
      const int unit = number % (2 * PER_END);
      return number /= 2 * PER_END, unit;
    };
    const auto ends = [](int unit, int from, int to) {
      if (unit < PER_END) return Span{from + unit * SIZE, min(ceil(from), to)};
      return Span{max(floor(to), ceil(from)) + (unit - PER_END) * SIZE, to};
    };
    each_trail(origin, edges, 2 * PER_END, divide, ends, [&](Trail trail) { copy<Bits<char[SIZE]>, true>(trail, shared); });
  }
};

// Waits for the whole block's fetches.
inline void await_rooms() {
  if constexpr (ARCH >= 80) asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}
