// Counts into bins, for any kernel that has numbers to count. A block gathers what it can in shared memory, and adds
// that to the totals with atomics. Counts are integers, so the order changes nothing.
//
// A kernel has one of the classes below in shared memory. All its threads call `start`, then `add` in step for fewer than 2^32
// numbers in all, and then `finish`.
#pragma once
#include "space.cuh"
#include "warp.cuh"

constexpr u32 NO_BIN = ~0u;

// An i64 for each bin, which starts as zero.
struct BinTotals {
  u64* first;
  i64 step;
  u64 bins;
  u64 replicas;  // Of each bin in shared memory, where they all fit: a power of two, up to WARP.

  // Up to `most` of the bins, from number `start` on.
  BinTotals window(u32 start, u32 most) const { return {first + start * step, step, min(u32(bins) - start, most), replicas}; }

  void add(u32 bin, u32 count) const { atomicAdd(first + bin * step, u64(count)); }

  // By the whole block, once it has counted.
  void add_replicas(const u32* counts) const {
    __syncthreads();
    const u32 each = replicas;
    for (u32 bin = threadIdx.x; bin < u32(bins); bin += BLOCK) {
      u32 count = 0;
      for (u32 i = 0; i < each; i++) count += counts[bin * each + (bin + i & each - 1)];
      if (count) add(bin, count);
    }
  }
};

// For bins that all fit. With a replica for each lane, a warp's atomics never collide.
class EveryBin {
  u32 counts[SHARED_COUNTS + WARP];  // Each lane has a spare one for what has no bin, which saves a branch.

 public:
  void start(const BinTotals& totals) {
    for (u32 i = threadIdx.x; i < u32(totals.bins * totals.replicas); i += BLOCK) counts[i] = 0;
    __syncthreads();
  }

  template <int N> __forceinline__ void add(const BinTotals& totals, const Pack<u32, N>& bins, u32) {
    const u32 replicas = totals.replicas, lane = threadIdx.x % WARP, spare = u32(totals.bins) + (lane >> __ffs(replicas) - 1);
    UNROLLED for (int i = 0; i < N; i++) atomicAdd(counts + (lane & replicas - 1) + min(bins[i], spare) * replicas, 1);
  }

  void finish(const BinTotals& totals) { totals.add_replicas(counts); }
};

// For more bins. Atomics on one total take turns, so at each `add` the block's bins compete for slots, and a bin that
// wins one is added only once. A common bin is likely to win, and the hash changes from turn to turn.
class CommonBins {
  static constexpr int SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS;
  u32 owners[SLOTS], counts[SLOTS];

 public:
  void start(const BinTotals&) {
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += BLOCK) counts[slot] = 0;
  }

  template <int N> __forceinline__ void add(const BinTotals& totals, const Pack<u32, N>& bins, u32 turn) {
    const u32 multiplier = rooflight::detail::mix(turn + 1) | 1;
    const auto slots = each([&](u32 bin) { return bin * multiplier >> (32 - SLOT_BITS); }, bins);
    UNROLLED for (int i = 0; i < N; i++)
      if (bins[i] < u32(totals.bins)) atomicExch(owners + slots[i], bins[i]);
    __syncthreads();
    UNROLLED for (int i = 0; i < N; i++) {
      if (bins[i] >= u32(totals.bins)) continue;
      if (owners[slots[i]] == bins[i]) atomicAdd(counts + slots[i], 1);
      else totals.add(bins[i], 1);
    }
    __syncthreads();
    UNROLLED for (u32 first = 0; first < SLOTS; first += BLOCK) {
      const u32 slot = first + threadIdx.x;
      if (const u32 count = counts[slot]) totals.add(owners[slot], count), counts[slot] = 0;
    }
    __syncthreads();
  }

  void finish(const BinTotals&) {}
};

// Bins of one width. plan/bins.rs defines their edges, and explains these fields.
struct EvenBins {
  // Added to a number, they leave the nearest integer in the low bits.
  static constexpr f32 ROUNDER = 0x1.8p23f;
  static constexpr f64 WIDE_ROUNDER = 0x1.8p52;

  f64 low, step, scale, first, last, rounder, least_normal;
  u64 last_bin;
  Word<f32> rough_origin, rough_scale, clearance, past_last;

  // Any number past the last bin means none. f32 settles all but what lies near an edge, since most chips have little f64.
  template <class T> __forceinline__ u32 bin_of(T x) const {
    const f32 place = fmaf(f32(x) - rough_origin, rough_scale, -0.5f), rounded = place + ROUNDER;
    if (fabsf(place - (rounded - ROUNDER)) < clearance) return bit_cast<u32>(rounded) - bit_cast<u32>(f32(ROUNDER));
    return exact_bin_of(x);
  }

  __forceinline__ u32 exact_bin_of(f64 x) const {
    const u32 nearest = min(u32(__double2loint(fma(x - low, scale, 0.25) + WIDE_ROUNDER)), u32(last_bin));
    return x >= first & x <= last ? nearest - (x < edge(nearest)) : NO_BIN;
  }

  // The lower one.
  __forceinline__ f64 edge(u32 bin) const {
    const f64 exact = (__hiloint2double(__double2hiint(WIDE_ROUNDER), bin) - WIDE_ROUNDER) * step + low;
    const f64 power = __hiloint2double(max(__double2hiint(exact) & 0x7ff00000, __double2hiint(least_normal)), 0);
    return fma(-power, rounder, fma(power, rounder, exact));
  }
};

// For a few bins of f32 or halves, among which f32 finds the nearest edge. Each replica lists the edges, so no element
// takes a branch, however many lie on one. A row of replicas before the bins and two after them take what has none.
class ListedBins {
  static constexpr int ROOM = SHARED_COUNTS / 2;
  u32 counts[ROOM];
  f32 edges[ROOM];

 public:
  void start(const BinTotals& totals, const EvenBins& bins) {
    const u32 replicas = totals.replicas;
    for (u32 i = threadIdx.x; i < (u32(totals.bins) + 3) * replicas; i += BLOCK) {
      const u32 bin = (i >> __ffs(replicas) - 1) - 1;
      counts[i] = 0, edges[i] = bin < u32(totals.bins) ? f32(bins.edge(bin)) : f32(bins.past_last);
    }
    __syncthreads();
  }

  template <int N> __forceinline__ void add(const BinTotals& totals, const EvenBins& bins, const Pack<f32, N>& values) {
    // They count bytes, which spares each element an instruction.
    const u32 pitch = u32(totals.replicas) * sizeof(u32), first = pitch + (threadIdx.x * u32(sizeof(u32)) & pitch - 1);
    const auto places = each([&](f32 x) {
      const u32 nearest = bit_cast<u32>(fmaf(x - bins.rough_origin, bins.rough_scale, bins.ROUNDER)) - bit_cast<u32>(f32(bins.ROUNDER));
      const u32 place = first + min(nearest, u32(totals.bins) + 1) * pitch;
      return x < *(f32*)((char*)edges + place) ? place - pitch : place;
    }, values);
    UNROLLED for (int i = 0; i < N; i++) atomicAdd((u32*)((char*)counts + places[i]), 1);
  }

  void finish(const BinTotals& totals) { totals.add_replicas(counts + totals.replicas); }
};
