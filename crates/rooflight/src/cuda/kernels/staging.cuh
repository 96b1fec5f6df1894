// Tiles of short rows that abut. A warp's rows are one stretch of memory, which passes through shared memory in
// aligned units, so that no row's ragged end costs a store of its own.
#pragma once
#include "rows.cuh"

// The warp's room, with a unit to spare at either end.
template <int BYTES> char* warp_stage() {
  __shared__ uint4 units[LANE_WARPS][BYTES / 16 + 2];
  return (char*)units[threadIdx.x / WARP];
}

template <class T> class Stretch {
  static constexpr int SIZE = sizeof(T), BYTES = WARP * DEPTH * VECTOR * SIZE, TURNS = BYTES / (16 * WARP) + 1;

  char *const stage = warp_stage<BYTES>(), *memory;
  // In bytes from `memory`, which is aligned: the stretch's ends, and the start of this lane's row.
  u32 start, end, row;

  static u32 unit_at(int turn) { return 16 * (turn * WARP + threadIdx.x % WARP); }

 public:
  // This lane's row has `count` elements from `first` on.
  __forceinline__ Stretch(Bits<T>* first, int count) {
    const u64 address = from_lane<WARP>(u64(first), 0);
    start = address % 16, memory = (char*)(address - start), row = u32(u64(first)) - u32(address - start);
    end = count > 0 ? row + count * SIZE : 0;
    if constexpr (ARCH >= 80) asm volatile("redux.sync.max.u32 %0, %0, -1;" : "+r"(end));
    else end = warp_reduce<WARP>([](u32 a, u32 b) { return max(a, b); }, end);
  }

  __forceinline__ Tile<T> load() const {
    const auto units = pack_of<TURNS>([&](int turn) {
      uint4 unit{};
      if (unit_at(turn) < end) asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
          : "=r"(unit.x), "=r"(unit.y), "=r"(unit.z), "=r"(unit.w) : "l"(memory + unit_at(turn)));
      return unit;
    });
    __syncwarp();
    UNROLLED for (int turn = 0; turn < TURNS; turn++)
      if (unit_at(turn) < end) *(uint4*)(stage + unit_at(turn)) = units[turn];
    __syncwarp();
    return pack_of<DEPTH>([&](int k) {
      const u32* words = (u32*)(stage + row / 4 * 4 + vector_at(k) * SIZE);
      return bit_cast<Raw<T, VECTOR>>(pack_of<Raw<T, VECTOR>::WORDS>([&](int i) {
        return SIZE < 4 ? __funnelshift_r(words[i], words[i + 1], 8 * row) : words[i];
      }));
    });
  }

  template <int OPERANDS, class Result> __forceinline__ void store(const Run<OPERANDS>& run, Result result) const {
    __syncwarp();
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const Raw<T, VECTOR> vector = repack<T>(result(k));
      UNROLLED for (int i = 0; i < VECTOR; i++)
        if (run.span(k).has(i)) ((Bits<T>*)(stage + row))[vector_at(k) + i] = vector.get(i);
    }
    __syncwarp();
    UNROLLED for (int turn = 0; turn < TURNS; turn++) {
      if (unit_at(turn) < start || unit_at(turn) + 16 > end) continue;
      const auto unit = bit_cast<Pack<u32, 4>>(*(uint4*)(stage + unit_at(turn)));
      store_unit<16>(memory + unit_at(turn), unit.at);
    }
    // Half the lanes take an element each of a first unit that is not whole, and half of a last one.
    const bool is_last = threadIdx.x % WARP >= WARP / 2;
    const u32 within = threadIdx.x % (WARP / 2) * SIZE, at = (is_last ? end / 16 * 16 : 0) + within;
    if (within < 16 && (is_last || start) && start <= at && at < end) *(Bits<T>*)(memory + at) = *(Bits<T>*)(stage + at);
  }
};
