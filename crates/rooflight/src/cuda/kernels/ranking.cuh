// Sorts the candidates that a block has kept. Each finds its rank by counting the lesser ones: among all if they are few,
// and otherwise among those that fall in its bin. Where a bin is crowded, as ties can make it, the shelf sorts them.
#pragma once
#include "selection.cuh"
#include "sorting.cuh"

// The most that a candidate is compared with. That costs about as much as its share of a bitonic sort.
constexpr u32 CROWD = 96;

struct Peers {
  u32 start, end;
};

// Moves each of the first `count`, of which a thread has up to N, to its rank among `peers_of(candidate)`.
template <int N, int ROOM, class PeersOf>
__forceinline__ void rank_among_peers(Shelf<Candidate, ROOM>& kept, u32 count, PeersOf peers_of) {
  Pack<Candidate, N> own;
  Pack<u32, N> ranks;
  UNROLLED for (int k = 0; k < N; k++) {
    if (threadIdx.x + k * BLOCK >= count) break;
    own[k] = kept[threadIdx.x + k * BLOCK];
    const Peers peers = peers_of(own[k]);
    ranks[k] = peers.start;
#pragma unroll 2
    for (u32 other = peers.start; other < peers.end; other++) ranks[k] += kept[other] < own[k];
  }
  __syncthreads();
  UNROLLED for (int k = 0; k < N; k++)
    if (threadIdx.x + k * BLOCK < count) kept[ranks[k]] = own[k];
  __syncthreads();
}

// Sorts them, and returns true, unless a bin is crowded.
template <int ROOM> __forceinline__ bool sort_by_bins(Shelf<Candidate, ROOM>& kept, u32 count, Index length, Bins& bins) {
  constexpr int EACH = (ROOM + BLOCK - 1) / BLOCK;
  const auto has = [&](int k) { return threadIdx.x + k * BLOCK < count; };
  const auto own = pack_of<EACH>([&](int k) { return kept[has(k) ? threadIdx.x + k * BLOCK : 0]; });
  // It rises with the candidate. Indices are stretched, so that ties of the few values that a half has fall in several bins.
  const auto level_of = [stretch = __clz(u32(length))](const Candidate& candidate) {
    return CANDIDATE_WORDS > 2 ? candidate.pair(CANDIDATE_WORDS - 2) : u64(candidate.words[1]) << 32 | candidate.words[0] << stretch;
  };
  using Ends = Pack<u64, 2>;
  const auto widened = [](Ends a, Ends b) { return Ends{min(a[0], b[0]), max(a[1], b[1])}; };
  bins[threadIdx.x] = {};
  const Ends own_ends = tree(widened, each([&](const Candidate& candidate) { return splat<2>(level_of(candidate)); }, own));
  const Ends ends = block_reduce(widened, Ends{~0ull, 0}, own_ends);
  const int shift = 64 - __clzll((ends[1] - ends[0]) / (4 * BLOCK));
  const auto bin_of = [&](const Candidate& candidate) { return (u32*)bins + u32((level_of(candidate) - ends[0]) >> shift); };

  UNROLLED for (int k = 0; k < EACH; k++)
    if (has(k)) atomicAdd(bin_of(own[k]), 1);
  __syncthreads();
  const uint4 counts = bins[threadIdx.x];
  const u32 start = block_scan(counts.x + counts.y + counts.z + counts.w).before;
  bins[threadIdx.x] = {start, start + counts.x, start + counts.x + counts.y, start + counts.x + counts.y + counts.z};
  if (__syncthreads_or(max(max(counts.x, counts.y), max(counts.z, counts.w)) > CROWD)) return false;

  // This moves each bin's start to its end.
  UNROLLED for (int k = 0; k < EACH; k++)
    if (has(k)) kept[atomicAdd(bin_of(own[k]), 1)] = own[k];
  __syncthreads();
  rank_among_peers<EACH>(kept, count, [&](const Candidate& candidate) {
    const u32* bin = bin_of(candidate);
    return Peers{bin == (u32*)bins ? 0 : bin[-1], *bin};
  });
  return true;
}

// Sorts the first `count`, whose indices are below `length`, between two barriers of which it has the second.
template <int ROOM> __forceinline__ void sort_kept(Shelf<Candidate, ROOM>& kept, u32 count, Index length, Bins* spare_bins) {
  if (count <= min(CROWD, BLOCK)) rank_among_peers<1>(kept, count, [&](const Candidate&) { return Peers{0, count}; });
  else if (!spare_bins || !sort_by_bins(kept, count, length, *spare_bins)) kept.sort(count);
}
