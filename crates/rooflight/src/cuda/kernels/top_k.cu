// The best k of each row, by one block. plan/top_k.rs gives the method.
//
// If it MEASURES, the block finds the row's peaks first, and lists the best groups. A SLICED row has several blocks for
// that, and the last of them to end goes on. If it is LISTED, earlier launches have chosen k groups. With neither, every
// element is a candidate.
#include "chosen.cuh"
#include "grid.cuh"
#include "peaks.cuh"
#include "ranking.cuh"

struct Params {
  Operands operands;
  u64 k;
  // The most to choose in a round, to keep for it, and to list.
  u64 round, most_kept, most_listed;
  u64 groups;
  Divisor slices;
  u64 slice_length;
  u32* counters;
  // For each row: the peaks of all its groups or, if it is LISTED, of the best in order. And the numbers of those.
  Grade* peaks;
  u32* numbers;
};

// Each part is dead by the time that the next is written.
__shared__ union {
  Bins bins;
  u16 numbers[LIST_ROOM];
} list;
__shared__ union {
  Grade peaks[PEAK_ROOM];
  Bins bins;
  Shelf<Candidate, ROOM> kept;
} bench;

// Leaves the row's peaks on the bench, and returns true, in one of its blocks.
__forceinline__ bool measure(const Params& p, const SearchedRow& row, Index number, Index slice) {
  const Index start = slice * Index(p.slice_length), end = min(start + Index(p.slice_length), Index(p.groups * GROUP_LENGTH));
  Grade* peaks = SLICED ? p.peaks + number * p.groups : bench.peaks;
  find_peaks(row, start, end, [&](u64 group, Grade peak) { peaks[group] = peak; });
  if constexpr (SLICED) {
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && arrives_last(p.counters + number, p.slices.value))) return false;
#pragma unroll 8
    for (u32 group = threadIdx.x; group < u32(p.groups); group += BLOCK) bench.peaks[group] = peaks[group];
  }
  return true;
}

KERNEL(BLOCK, RESIDENT) {
  Index number = blockIdx.x;
  const Index slice = SLICED ? p.slices.divide(number) : 0, length = p.operands.length;
  const auto offsets = p.operands.offsets(number);
  const SearchedRow row(p.operands.line(offsets), length);
  const u32 k = p.k, groups = p.groups;
  const u32* numbers = p.numbers + number * p.k;

  u32 listed = groups;
  Range best_groups = Range::whole(groups);
  if constexpr (MEASURES) {
    if (!measure(p, row, number, slice)) return;
    const auto each_group = [&](auto visit) {
      constexpr int AT_ONCE = (BLOCK + 127) / 128;
#pragma unroll 1
      for (u32 first = threadIdx.x; first / WARP * WARP < groups; first += AT_ONCE * BLOCK)
        visit(pack_of<AT_ONCE>([&](int i) {
          const u32 group = first + i * BLOCK;
          return Candidate::of(group < groups ? bench.peaks[group] : WORST, group);
        }));
    };
    listed = gather_best(each_group, best_groups, groups, {k, u32(p.most_listed)}, groups <= p.most_listed, list.bins,
                         [&](u32 place, const Candidate& group) { list.numbers[place] = group.index(); });
  } else if constexpr (LISTED) {
    listed = k, best_groups.last = Candidate::of(p.peaks[number * p.k + k - 1], numbers[k - 1]);
  }
  // A group that is within a limit has an element that is within this one.
  const Index last_group = min(best_groups.last.index(), Index(groups - 1));
  const Candidate limit = Candidate::of(best_groups.last.grade(), min((last_group + 1) * GROUP_LENGTH, length) - 1);
  const auto position_of = [&](u32 vector) {
    const Index group = MEASURES ? list.numbers[vector / GROUP] : LISTED ? numbers[vector / GROUP] : vector / GROUP;
    return group * GROUP_LENGTH + vector % GROUP * VECTOR;
  };
  // Memory then brings the later vectors, two to a sector, while the block works on the first. It brings their
  // neighbours too, which costs more than it saves where other blocks keep it busy measuring.
  if (LISTED)
    for (u32 vector = REREADS * BLOCK + 2 * threadIdx.x; vector < listed * GROUP; vector += 2 * BLOCK) row.prefetch(position_of(vector));
  const auto elements = [&](auto visit) { each_element<REREADS>(row, listed * GROUP, position_of, visit); };

  // Where the shelf has no room for k, each round goes on from the last one's end.
  Candidate first = Candidate::of(0, 0);
  auto& kept = *pinned(&bench.kept);
#pragma unroll 1
  for (u32 done = 0;;) {
    Range range{first, limit};
    const Quota quota{min(k - done, u32(p.round)), u32(p.most_kept)};
    const bool likely = MEASURES || LISTED || length - done <= quota.most;
    const u32 count = gather_best(elements, range, length, quota, likely, bench.bins,
                                  [&](u32 place, const Candidate& candidate) { kept[place] = candidate; });
    sort_kept(kept, count, length, MEASURES && ROUNDS ? nullptr : &list.bins);
#pragma unroll 4
    for (u32 rank = threadIdx.x; rank < quota.least; rank += BLOCK) {
      const Candidate chosen = kept[rank];
      p.operands.choose(offsets, done + rank, chosen.grade(), chosen.index());
    }
    if (!ROUNDS || (done += quota.least) == k) return;
    const Candidate last = kept[quota.least - 1];
    first = Candidate::of(last.grade(), last.index() + 1);
  }
}
