// For operands that lie in different orders. A block owns a box of the points, with a side on each axis, and goes through
// it twice: early in an input's order, and late in the output's. Values cross between the two in shared memory.
#pragma once
#include "numbering.cuh"
#include "program.cuh"

// Two more offsets are a point's cell in shared memory, and its coordinates in the box. Those are fields of bits, each
// with a guard bit above it, so one subtraction compares them all with the box's ends.
constexpr int CELL = OPERANDS, COORDINATES = OPERANDS + 1;

struct Box {
  Places<OPERANDS> corner;
  u32 ends, guards;
};

// A thread's points in one pass. Each is the sum of a part that follows from the thread and one that follows from the slot.
struct Pass {
  Numbering<RANK, OPERANDS + 2> threads;
  u64 thread_count;
  i64 slots[SLOTS][OPERANDS + 2];

  // One that does not exist lies at the box's corner, so it can be loaded with no branch.
  struct Point {
    Places<OPERANDS> places;
    u32 cell;
    bool exists;
  };

  // Gives a function from a slot to its point.
  __forceinline__ auto through(const Box& box) const {
    const auto own = threads[threadIdx.x];
    const auto first = pack_of<OPERANDS>([&](int i) { return box.corner[i] + own[i]; });
    const u32 cell = own[CELL], room = box.ends - u32(own[COORDINATES]);
    const bool takes_part = threadIdx.x < u32(thread_count);
    return [=](int k) {
      const bool exists = takes_part & (room - u32(slots[k][COORDINATES]) & box.guards) == box.guards;
      const auto places = pack_of<OPERANDS>([&](int i) { return exists ? first[i] + Index(slots[k][i]) : box.corner[i]; });
      return Point{places, exists ? cell + u32(slots[k][CELL]) : 0, exists};
    };
  }
};

struct Boxes {
  // From that along which the next block's box lies.
  struct {
    Divisor count;
    u64 end, last_end;  // The highest coordinate in a box, and in the last one.
    i64 strides[OPERANDS];
  } axes[RANK];
  u64 guards;
  Pass early, late;

  __forceinline__ Box operator[](Index number) const {
    Box box{{}, u32(guards), u32(guards)};
    UNROLLED for (int axis = 0; axis < RANK; axis++) {
      const Index place = axis < RANK - 1 ? axes[axis].count.divide(number) : number;
      box.ends += place + 1 == Index(axes[axis].count.value) ? axes[axis].last_end : axes[axis].end;
      UNROLLED for (int i = 0; i < OPERANDS; i++) box.corner[i] += place * Index(axes[axis].strides[i]);
    }
    return box;
  }
};

// In PTX, or the compiler would branch round each store and work out its address afresh.
template <class T> __forceinline__ void store_if(bool exists, void* origin, Index place, const Raw<T, 1>& value) {
  const Bits<T>* to = (Bits<T>*)origin + offset_of(place);
#define STORE(type, ...) asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global." type " [%1], %2;}" ::"r"(u32(exists)), "l"(to), __VA_ARGS__)
  if constexpr (sizeof(T) == 1) STORE("u8", "r"(value.words[0]));
  else if constexpr (sizeof(T) == 2) STORE("u16", "r"(value.words[0]));
  else if constexpr (sizeof(T) == 4) STORE("u32", "r"(value.words[0]));
  else STORE("u64", "l"(value.get(0)));
}

template <int OPERAND, class Any> Any* cells() {
  __shared__ Any memory[CELLS];
  return memory;
}

// Stores the results that the block has left in its cells.
template <class T, class Points> __forceinline__ void store_turned(const Raw<T, 1>* results, Points late, void* origin) {
  __syncthreads();
  const auto turned = pack_of<SLOTS>([&](int k) { return results[late(k).cell]; });
  UNROLLED for (int k = 0; k < SLOTS; k++) store_if(late(k).exists, origin, late(k).places[OUT], turned[k]);
}
