// Aligned runs whose vectors are several units long. Lanes move neighbouring units, so that each instruction fills
// its sectors, and the units meet their vectors in shared memory.
#pragma once
#include "rows.cuh"

// A warp's room for SLOTS vectors in each lane, of up to BYTES each. The launch must ask for it if it is DYNAMIC.
template <int SLOTS, int BYTES, bool DYNAMIC = false> struct UnitStage {
  template <class T> static constexpr int UNITS = VECTOR * sizeof(T) / 16;

  static uint4* slot(int k) {
    if constexpr (DYNAMIC) {
      return shared_units + (threadIdx.x / WARP * SLOTS + k % SLOTS) * (WARP * BYTES / 16);
    } else {
      __shared__ uint4 units[THREADS / WARP][SLOTS][WARP * BYTES / 16];
      return units[threadIdx.x / WARP][k % SLOTS];
    }
  }

  // Eight lanes meet no bank twice, whether they take neighbouring units or neighbouring vectors.
  template <class T> static uint4& unit(int k, int number) { return slot(k)[number ^ number / 8 % UNITS<T>]; }
  template <class T> static uint4& own_unit(int k, int i) {
    const u32 first = threadIdx.x % WARP * UNITS<T>;
    return slot(k)[first ^ first / 8 % UNITS<T> ^ i];
  }

  // Calls `move(unit, at)` for each unit of the vectors k that this lane moves, with its position in the run.
  template <class T, class Move> static __forceinline__ void each_moved(int k, Move move) {
    const int lane = threadIdx.x % LANES, first = (threadIdx.x % WARP - lane) * UNITS<T>;
    UNROLLED for (int i = 0; i < UNITS<T>; i++)
      move(unit<T>(k, first + i * LANES + lane), ((k * UNITS<T> + i) * LANES + lane) * int(16 / sizeof(T)));
  }

  // Starts to copy a run in, past the registers. It takes sm_80.
  template <class T> static __forceinline__ void request(const Bits<T>* first, int count) {
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      each_moved<T>(k, [&](uint4& unit, int at) {
        const u32 to = __cvta_generic_to_shared(&unit);
        if (at < count) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(first + at) : "memory");
      });
    }
  }

  static void await() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncwarp();
  }

  template <class T> static __forceinline__ Raw<T, VECTOR> vector(int k) {
    return bit_cast<Raw<T, VECTOR>>(pack_of<UNITS<T>>([&](int i) -> uint4 { return own_unit<T>(k, i); }));
  }

  // As `store_tile`. Each result takes the place of what was in its slot.
  template <class T, class Result> static __forceinline__ void store(Bits<T>* first, int count, Result result) {
    constexpr int PER_UNIT = 16 / sizeof(T);
    const Line<T, Access::Aligned, PER_UNIT> line(first, 0, 1);
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const auto units = bit_cast<Pack<uint4, UNITS<T>>>(repack<T>(result(k)));
      __syncwarp();
      UNROLLED for (int i = 0; i < UNITS<T>; i++) own_unit<T>(k, i) = units[i];
      __syncwarp();
      each_moved<T>(k, [&](uint4 unit, int at) {
        line.store(at, RAGGED ? Span{0, count - at} : Span{0, at < count ? PER_UNIT : 0}, bit_cast<Raw<T, PER_UNIT>>(unit));
      });
    }
  }
};
