// A row of logits that a block reads a heat to a thread. It keeps a peak for each group of heats, so that later passes
// read only the groups that have a token of interest.
#pragma once
#include "folds.cuh"
#include "selection.cuh"
#include "slices.cuh"

using Logits = Pack<Element, HEAT>;

// The grade of the lowest finite logit, or one between that and minus infinity.
inline Grade last_finite() { return grade_of(lowest<Element>()) - 1; }

__shared__ Bins search_bins;

// A limit that leaves the quota of some grades, or more where the last of them tie. More than that are within `limit`.
template <class Each> __forceinline__ Grade grade_for(Each each_grades, Grade limit, Quota quota) {
  // With one index for all, a search ends at a tie.
  const auto candidates = [&](auto visit) {
    each_grades([&](const auto& grades) { visit(each([](Grade grade) { return Candidate::of(grade, 0); }, grades)); });
  };
  return from_lane(limit_of(candidates, {Candidate::of(0, 0), Candidate::of(limit, 0)}, 1, quota, search_bins).grade(), 0);
}

class PeakedRow {
  // A peak is the high word of a grade.
  static constexpr int LOW_BITS = 8 * sizeof(Grade) - 32;
  // The groups that are listed at once.
  static constexpr int WINDOW = PEAKS_PER_THREAD * BLOCK;

  Line<In, X_ACCESS, HEAT> line;
  int group_bits;
  u32* peaks;

  static u32 peak_of(Grade grade) { return grade >> LOW_BITS; }
  static Grade worst_with(u32 peak) { return Grade(peak) << LOW_BITS | (Grade(1) << LOW_BITS) - 1; }

  Span span(u32 heat) const { return {0, length - int(heat * HEAT)}; }
  __forceinline__ Raw<In, HEAT> raw(u32 heat) const { return line.raw(heat * HEAT, span(heat)); }
  __forceinline__ Logits logits_of(u32 heat, const Raw<In, HEAT>& raw) const { return padded(unpack(raw), span(heat), lowest<Element>()); }

  static u16* list() {
    __shared__ u16 numbers[WINDOW];
    return numbers;
  }

  // This thread's share of a window's peaks.
  __forceinline__ Pack<u32, PEAKS_PER_THREAD> window(u32 first) const {
    return pack_of<PEAKS_PER_THREAD>([&](int i) {
      const u32 group = first + i * BLOCK + threadIdx.x;
      return group < groups ? peaks[group] : ~0u;
    });
  }

 public:
  int length;
  u32 heats, groups;

  // Its peaks go to the row's share of `scratch` or, if there is none, to shared memory.
  __forceinline__ PeakedRow(const Line<In, X_ACCESS, HEAT>& line, int length, int group_bits, u32* scratch, Index number)
      : line(line), group_bits(group_bits), length(length), heats((length + HEAT - 1) / HEAT), groups((heats - 1 >> group_bits) + 1) {
    __shared__ u32 own[WINDOW];
    peaks = scratch ? scratch + number * groups : own;
  }

  // Minus infinity past the end.
  template <int N> __forceinline__ Pack<Element, N> logits(u32 first) const {
    const Span span{0, length - int(first)};
    return padded(Line<In, Access::Strided, N>(line.first, 0, line.step).load(first, span), span, lowest<Element>());
  }

  // The first pass, from a heat that starts a warp's worth to one that ends one, or the row. A warp's lanes call
  // `visit(heat, logits, peak)` together, with minus infinity past the row's end.
  template <class Visit> __forceinline__ void measure(u32 start, u32 end, bool keeps_peaks, Visit visit) const {
    auto next = raw(start + threadIdx.x < end ? start + threadIdx.x : heats);
#pragma unroll 1
    for (u32 first = start + warp_number() * WARP; first < end; first += BLOCK) {
      const u32 heat = first + threadIdx.x % WARP;
      const Logits logits = logits_of(heat, next);
      next = raw(heat + BLOCK < end ? heat + BLOCK : heats);
      const Element own = tree(Max{}, logits);
      if (keeps_peaks) {
        u32 peak = peak_of(grade_of(own));
#pragma unroll 1
        for (int bit = 0; bit < group_bits; bit++) peak = min(peak, __shfl_xor_sync(ALL_LANES, peak, 1 << bit));
        if (heat < end && heat == heat >> group_bits << group_bits) peaks[heat >> group_bits] = peak;
      }
      visit(heat, logits, own);
    }
  }

  // Those that the block reads at once.
  u32 groups_in_step() const { return BLOCK >> group_bits; }

  // A grade that the k-th best logit is within, if that is finite, and in most rows few more.
  __forceinline__ Grade limit_for(u32 k) const {
    const Quota quota{k, k + k / 8 + 4};
    if (groups <= quota.most) return last_finite();
    const auto each_peak = [&](auto visit) {
#pragma unroll 1
      for (u32 first = 0; first < groups; first += WINDOW) visit(each([](u32 peak) { return worst_with(peak); }, window(first)));
    };
    return min(grade_for(each_peak, worst_with(peak_of(last_finite() + 1)), quota), last_finite());
  }

  // A later pass, which starts with a barrier and is shared among the slices that go on. A warp's lanes call
  // `visit(heat, logits)` together, for at least the heats that have a logit from `floor` up.
  template <class Visit> __forceinline__ void revisit(Element floor, const Slices& slices, Visit visit) const {
#pragma unroll 1
    for (u32 first = 0; first < groups; first += WINDOW) {
      const auto is_live = each([&](u32 peak) { return u32(peak <= peak_of(grade_of(floor))); }, window(first));
      auto [place, listed] = block_scan(tree(Sum{}, is_live));
      UNROLLED for (int i = 0; i < PEAKS_PER_THREAD; i++)
        if (is_live[i]) list()[place++] = first + i * BLOCK + threadIdx.x;
      __syncthreads();
      const u32 count = listed << group_bits, within = (1 << group_bits) - 1;
#pragma unroll 1
      for (u32 start = (warp_number() * slices.sharers + slices.place) * WARP; start < count; start += slices.sharers * BLOCK) {
        const u32 at = start + threadIdx.x % WARP;
        const u32 heat = at < count ? list()[at >> group_bits] << group_bits | at & within : heats;
        visit(heat, logits_of(heat, raw(heat)));
      }
    }
  }
};
