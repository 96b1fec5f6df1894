// The tokens that a row's cuts work on: those that top-k has put on a shelf or, where it has not, the row itself.
// Every thread of the slices that go on takes part in each call.
#pragma once
#include "race.cuh"

// From logits to their weights beside a top.
struct Scale {
  Element half_top, gain;

  Scale(Element top, Element gain) : half_top(fmax(top, -LARGEST<Element>) / 2), gain(gain) {}

  // The difference of two halves cannot overflow.
  f32 share(Element logit) const { return fast_exp2(f32(fma(logit, Element(0.5), -half_top) * gain)); }
  u32 weight(Element logit) const { return __float2uint_rn(share(logit) * FULL_WEIGHT); }
};

class Pool {
  static constexpr u32 ROOM = 4 * BLOCK;

  struct TokenShelf {
    Element logits[ROOM];
    u32 indices[ROOM], count;
  };

  const PeakedRow& row;
  Slices& slices;
  u32 shelved = 0;

  static TokenShelf& shelf() {
    __shared__ TokenShelf own;
    return own;
  }

  // Calls `visit` with packs of this thread's logits, among which are all from `floor` up.
  template <class Visit> __forceinline__ void each_logit(Element floor, Visit visit) const {
    if (!shelved) return row.revisit(floor, slices, [&](u32, const Logits& logits) { visit(logits); });
#pragma unroll 1
    for (u32 place = threadIdx.x; place < shelved; place += BLOCK) visit(Pack<Element, 1>{shelf().logits[place]});
  }

  // Counts the logits from `floor` up, and shelves them if they fit.
  __forceinline__ u32 gather(Element floor) {
    if (threadIdx.x == 0) shelf().count = 0;
    row.revisit(floor, slices, [&](u32 heat, const Logits& logits) {
      u32 chosen = 0;
      UNROLLED for (int i = 0; i < HEAT; i++) chosen |= (logits[i] >= floor) << i;
      if (!chosen) return;
#pragma unroll 1
      for (u32 place = atomicAdd(&shelf().count, __popc(chosen)); chosen && place < ROOM; chosen &= chosen - 1, place++) {
        const u32 index = heat * HEAT + __ffs(chosen) - 1;
        shelf().indices[place] = index, shelf().logits[place] = row.logits<1>(index)[0];
      }
    });
    __syncthreads();
    const u32 count = shelf().count;
    shelved = count <= ROOM ? count : 0;
    return count;
  }

 public:
  Pool(const PeakedRow& row, Slices& slices) : row(row), slices(slices) {}

  // Returns a limit that the k best finite logits are within, and only those that tie with them. They are within
  // `limit`. This is for a block that goes on alone.
  __forceinline__ Grade select(u32 k, Grade limit) {
    const Element floor = lowest_with<Element>(limit);
    if (gather(floor) <= k) return limit;
    const auto each_grade = [&](auto visit) {
      each_logit(floor, [&](const auto& logits) { visit(each([](Element logit) { return grade_of(logit); }, logits)); });
    };
    return grade_for(each_grade, limit, {k, k});
  }

  __forceinline__ u64 weight_from(Element floor, const Scale& scale) const {
    u64 sum = 0;
    each_logit(floor, [&](const auto& logits) {
      sum += tree(Sum{}, each([&](Element logit) { return u64(logit >= floor ? scale.weight(logit) : 0); }, logits));
    });
    sum = rooflight::block_sum(sum);
    if (slices.sharers > 1) sum = rooflight::warp_sum(slices.meet<u64>(sum, 0));
    return from_lane(sum, 0);
  }

  // A barrier must stand between two calls.
  __forceinline__ Entrant winner_from(Element floor, Race& race) const {
    race.start();
    if (!shelved) row.revisit(floor, slices, [&](u32 heat, const Logits& logits) { race.enter_heat(row, heat, logits, floor); });
#pragma unroll 1
    for (u32 place = threadIdx.x; place < shelved; place += BLOCK)
      if (shelf().logits[place] >= floor) race.enter_token(shelf().indices[place], shelf().logits[place]);
    const Entrant own = warp_winner(gather_warps(warp_winner(race.best), Entrant::none()));
    return slices.sharers > 1 ? warp_winner(slices.meet(own, Entrant::none())) : own;
  }
};
