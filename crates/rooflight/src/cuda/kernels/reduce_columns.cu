// Reductions down columns, in one pass. See columns.cuh for who owns what.
#include "columns.cuh"
#include "reductions.cuh"

struct Params {
  void *out, *x;
  Columns<2> columns;
  Space<REDUCED_RANK, 1> reduced;
  f64 divisor;
};

using R = REDUCTION<Value>;

KERNEL(THREADS) {
  const auto share = p.columns.share();
  const auto& vector = share.vector;
  const auto fetch = [&](Index row) {
    const i64 offset = vector.offsets[X] + p.reduced.locate(row).offsets[0];
    return Line<In, X_ACCESS, VECTOR>(p.x, offset, p.columns.across.steps[X]).raw(vector.at, share.span);
  };
  const auto convert = [](const Raw<In, VECTOR>& raw) { return as<Value>(unpack(raw)); };

  Pack<R::State, VECTOR> totals;
  if (!p.columns.fold<R>(share, totals, fetch, convert) || threadIdx.y) return;
  const Line<Out, OUT_ACCESS, VECTOR> out(p.out, vector.offsets[OUT], p.columns.across.steps[OUT]);
  out.store(vector.at, share.span, each([&](R::State total) { return R::finish(total, p.divisor); }, totals));
}
