// Reductions in which a thread owns a vector of neighbouring results. The elements of each are a column.
#pragma once
#include "numbering.cuh"
#include "program.cuh"
#include "reductions.cuh"

using R = REDUCTION<Value>;
using States = Pack<R::State, VECTOR>;

// A vector is told by its places in the first row.
struct Columns {
  Arguments arguments;
  Numbering<REDUCED_RANK, OPERANDS> down;
  i64 steps[OPERANDS];  // Within a vector.
  u64 height;
  f64 divisor;

  __forceinline__ Inputs load(const Places<OPERANDS>& vector, Index row) const {
    const auto offsets = each([](Index across, Index down) { return offset_of(across + down); }, vector, down[row]);
    return arguments.load(offsets, steps, 0, {0, VECTOR});
  }

  // The states of the first `count` of these rows, of which the kth is `row_of(k)`.
  template <class RowOf> __forceinline__ States lift(const Pack<Inputs, DEPTH>& inputs, int count, RowOf row_of) const {
    auto rows = each([&](const Inputs& own) { return as<Value>(arguments.evaluate(own)); }, inputs);
    if (count < DEPTH) {
      const auto pads = each(R::pad, rows[0]);
      UNROLLED for (int k = 1; k < DEPTH; k++) rows[k] = each([&](Value own, Value pad) { return k < count ? own : pad; }, rows[k], pads);
    }
    return pack_of<VECTOR>([&](int i) { return R::lift(pack_of<DEPTH>([&](int k) { return rows[k][i]; }), count, row_of); });
  }

  // Of columns that are just DEPTH high.
  template <int WIDTH> __forceinline__ Pack<States, WIDTH> fold_short(const Pack<Places<OPERANDS>, WIDTH>& vectors) const {
    const auto inputs = each([&](const auto& vector) { return pack_of<DEPTH>([&](int k) { return load(vector, k); }); }, vectors);
    return each([&](const auto& own) { return lift(own, DEPTH, [](int k) { return k; }); }, inputs);
  }

  // Of `count` rows from `first` on, which are so far `apart`.
  __forceinline__ States fold(const Places<OPERANDS>& vector, Index first, Index apart, Index count) const {
    States totals = splat<VECTOR>(R::identity());
    const Index last = first + (count - 1) * apart;
    const auto row_of = [&](int k) { return first + k * apart; };
    const auto take = [&](const Pack<Inputs, DEPTH>& inputs, int count) {
      totals = each(R::combine, totals, lift(inputs, count, row_of));
      share_counts(R{}, totals);
    };
#pragma unroll 1
    for (; count >= DEPTH; count -= DEPTH, first += DEPTH * apart)
      take(pack_of<DEPTH>([&](int k) { return load(vector, row_of(k)); }), DEPTH);
    // Rows past the end read the last one again, so that no branch parts the loads.
    if (count) take(pack_of<DEPTH>([&](int k) { return load(vector, min(row_of(k), last)); }), count);
    return totals;
  }

  __forceinline__ Raw<Out, VECTOR> finish(const States& totals) const {
    return repack<Out>(each([&](R::State total) { return R::finish(total, divisor); }, totals));
  }

  __forceinline__ void store(const Places<OPERANDS>& vector, const Raw<Out, VECTOR>& results) const {
    Line<Out, OUT_ACCESS, VECTOR>(arguments.origins[OUT], offset_of(vector[OUT]), steps[OUT]).store(0, {0, VECTOR}, results);
  }
};
