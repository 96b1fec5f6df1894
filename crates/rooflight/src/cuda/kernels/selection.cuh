// How a block finds about the best k of many candidates. Every thread takes part in each call.
//
// The candidates come from a function `each`, which calls its argument with packs of this thread's share of them, as
// often as asked. A warp's lanes make those calls together. What pads a pack has the worst grade, and an index past the last.
#pragma once
#include "candidates.cuh"
#include "searched_row.cuh"

// The candidates from `first` to `last`.
struct Range {
  Candidate first, last;

  // All those of so many elements.
  static Range whole(Index length) { return {Candidate::of(0, 0), Candidate::of(WORST, length - 1)}; }

  bool has(const Candidate& candidate) const { return !(candidate < first) & !(last < candidate); }

  // The two ends must agree in the words above this one.
  __forceinline__ void clamp(int word, u32 low, u32 high) {
    if (low > first.word(word)) first = first.with(word, low, 0);
    if (high < last.word(word)) last = last.with(word, high, ~0u);
  }
};

// How many candidates are wanted. The more room there is between the two, the sooner a search ends.
struct Quota {
  u32 least, most;
};

// Four bins for each thread, in shared memory.
using Bins = uint4[BLOCK];

template <int N, class Visit> __forceinline__ void within(const Range& range, const Pack<Candidate, N>& candidates, Visit visit) {
  UNROLLED for (int i = 0; i < N; i++)
    if (range.has(candidates[i])) visit(candidates[i]);
}

template <class Each, class Visit> __forceinline__ void each_within(Each each, const Range& range, Visit visit) {
  each([&](const auto& candidates) { within(range, candidates, visit); });
}

// Narrows one word of the range to the values that its candidates have.
template <class Each> __forceinline__ void tighten(Each each, Range& range, int word) {
  uint2 ends{~0u, 0};
  const auto widened = [](uint2 a, uint2 b) { return uint2{min(a.x, b.x), max(a.y, b.y)}; };
  each_within(each, range, [&](const Candidate& own) { ends = widened(ends, {own.word(word), own.word(word)}); });
  ends = block_reduce(widened, uint2{~0u, 0}, ends);
  range.clamp(word, ends.x, ends.y);
}

// The candidates that were in a range, and that are before and inside what is left of it.
struct Tally {
  u32 all, before, inside;
};

// Spreads one word of the range over the bins, and narrows it to the bin where the count reaches `rank`.
template <class Each> __forceinline__ Tally descend(Each each, Range& range, int word, u32 rank, Bins& bins) {
  __shared__ struct { u32 bin, before, inside; } found;
  const u32 low = range.first.word(word), span = range.last.word(word) - low, shift = 32 - __clz(span / (4 * BLOCK));
  bins[threadIdx.x] = {};
  __syncthreads();
  u32* counters = pinned((u32*)bins);
  each_within(each, range, [&](const Candidate& own) { atomicAdd(counters + ((own.word(word) - low) >> shift), 1); });
  __syncthreads();
  const auto counts = bit_cast<Pack<u32, 4>>(bins[threadIdx.x]);
  const auto scanned = block_scan(counts[0] + counts[1] + counts[2] + counts[3]);
  u32 before = scanned.before;
  UNROLLED for (u32 i = 0; i < 4; before += counts[i++])
    if (rank - 1 - before < counts[i]) found = {4 * threadIdx.x + i, before, counts[i]};
  __syncthreads();
  const u32 skipped = found.bin << shift;
  range.clamp(word, low + skipped, low + skipped + min(span - skipped, (1 << shift) - 1));
  return {scanned.total, found.before, found.inside};
}

// An end for the range that leaves it the quota. It has more than that, and its indices are below `length`.
template <class Each> __forceinline__ Candidate limit_of(Each each, Range range, Index length, Quota quota, Bins& bins) {
  const auto is_settled = [&](int word) { return range.first.word(word) >= range.last.word(word); };
  bool is_loose = true;
#pragma unroll 1
  for (int word = CANDIDATE_WORDS - 1; word >= 0;) {
    if (is_loose) tighten(each, range, word);
    if (!is_settled(word)) {
      const Tally tally = descend(each, range, word, quota.least, bins);
      if (tally.before + tally.inside <= quota.most) break;
      quota = {quota.least - tally.before, quota.most - tally.before};
      // A crowded bin is likely to hold one value many times.
      is_loose = tally.inside > tally.all / 8;
    }
    if (is_settled(word)) {
      is_loose = --word > 0;
      if (word == 0) range.clamp(0, 0, min(length - 1, Index(~0u)));
    }
  }
  return range.last;
}

// Calls `keep(place, candidate)` for the best in the range, in any order, and returns their count, which meets the quota.
// The range then ends with them. Unless it is `likely` to meet the quota as it is, it must exceed it.
//
// It ends with a barrier. What `keep` writes to may share its memory with the bins.
template <class Each, class Keep>
__forceinline__ u32 gather_best(Each each, Range& range, Index length, Quota quota, bool likely, Bins& bins, Keep keep) {
  __shared__ u32 count;
#pragma unroll 1
  for (bool narrows = !likely;; narrows = true) {
    __syncthreads();
    if (threadIdx.x == 0) count = 0;
    if (narrows) range.last = limit_of(each, range, length, quota, bins);
    __syncthreads();
    each([&](const auto& candidates) {
      u32 own = 0;
      within(range, candidates, [&](const Candidate&) { own++; });
      const auto lanes = rooflight::warp_scan(own);
      if (lanes.total == 0) return;
      const u32 start = from_lane(threadIdx.x % WARP == 0 ? atomicAdd(&count, lanes.total) : 0, 0);
      if (start + lanes.total > quota.most) return;
      u32 place = start + lanes.before;
      within(range, candidates, [&](const Candidate& candidate) { keep(place++, candidate); });
    });
    __syncthreads();
    if (narrows || count <= quota.most) return min(count, quota.most);
  }
}

// Gives `visit` the candidates of `count` vectors of a row, N vectors at a time. `position_of` tells where each one is.
template <int N, class PositionOf, class Visit>
__forceinline__ void each_element(const SearchedRow& row, u32 count, PositionOf position_of, Visit visit) {
#pragma unroll 1
  for (u32 first = threadIdx.x; first / WARP * WARP < count; first += N * BLOCK) {
    const auto at = pack_of<N>([&](int k) { return first + k * BLOCK < count ? position_of(first + k * BLOCK) : row.end; });
    const auto raws = pack_of<N>([&](int k) { return row.from(at[k]).raw(0, row.span(at[k])); });
    const auto grades = pack_of<N>([&](int k) {
      return padded(each([](Element x) { return grade_of(x); }, unpack(raws[k])), row.span(at[k]), WORST);
    });
    // Before the row's start an index wraps round.
    visit(pack_of<N * VECTOR>([&](int i) { return Candidate::of(grades[i / VECTOR][i % VECTOR], at[i / VECTOR] - row.lead + i % VECTOR); }));
  }
}
