// Reductions in which a thread owns a vector of neighbouring results. The elements of each are a column.
#pragma once
#include "numbering.cuh"
#include "program.cuh"
#include "tallies.cuh"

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

  __forceinline__ Pack<Pack<Value, DEPTH>, VECTOR> columns_of(const Pack<Inputs, DEPTH>& inputs) const {
    const auto rows = each([&](const Inputs& own) { return arguments.evaluate(own); }, inputs);
    return pack_of<VECTOR>([&](int i) { return pack_of<DEPTH>([&](int k) { return as_folded<Value>(rows[k][i]); }); });
  }

  // The results of columns that are just DEPTH high.
  template <int WIDTH> __forceinline__ Pack<Raw<Out, VECTOR>, WIDTH> reduce_short(const Pack<Places<OPERANDS>, WIDTH>& vectors) const {
    const auto inputs = each([&](const auto& vector) { return pack_of<DEPTH>([&](int k) { return load(vector, k); }); }, vectors);
    const auto reduce = [&](const Pack<Value, DEPTH>& column) { return reduce_few<Out>(R{}, column, divisor); };
    return each([&](const auto& own) { return repack<Out>(each(reduce, columns_of(own))); }, inputs);
  }

  // Of `count` rows from `first` on, which are so far `apart`.
  __forceinline__ States fold(const Places<OPERANDS>& vector, Index first, Index apart, Index count) const {
    Pack<Tally<R>, VECTOR> tallies;
    const Index last = first + (count - 1) * apart;
    for (;;) {
      Index start = first, left = count;
      const auto row_of = [&](int k) { return start + k * apart; };
      const auto take = [&](const Pack<Inputs, DEPTH>& inputs, int rows) {
        const auto columns = columns_of(inputs);
        UNROLLED for (int i = 0; i < VECTOR; i++) tallies[i].add(columns[i], count - left, rows, [&](int k) { return k < rows; }, row_of);
      };
#pragma unroll 1
      for (; left >= DEPTH; left -= DEPTH, start += DEPTH * apart) take(pack_of<DEPTH>([&](int k) { return load(vector, row_of(k)); }), DEPTH);
      // Rows past the end read the last one again, so that no branch parts the loads.
      if (left) take(pack_of<DEPTH>([&](int k) { return load(vector, min(row_of(k), last)); }), left);
      if (!tree(Max{}, each([](const Tally<R>& tally) { return tally.overflowed(); }, tallies))) break;
      UNROLLED for (int i = 0; i < VECTOR; i++) tallies[i].restart();
    }
    return each([&](const Tally<R>& tally) { return tally.state(count); }, tallies);
  }

  __forceinline__ Raw<Out, VECTOR> finish(const States& totals) const {
    return repack<Out>(each([&](R::State total) { return R::finish(total, divisor); }, totals));
  }

  __forceinline__ void store(const Places<OPERANDS>& vector, const Raw<Out, VECTOR>& results) const {
    Line<Out, OUT_ACCESS, VECTOR>(arguments.origins[OUT], offset_of(vector[OUT]), steps[OUT]).store(0, {0, VECTOR}, results);
  }
};
