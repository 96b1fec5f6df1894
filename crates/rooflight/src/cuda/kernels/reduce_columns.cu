// Reductions down columns, in one pass. See columns.cuh for who owns what.
#include "columns.cuh"
#include "program.cuh"
#include "reductions.cuh"

struct Params {
  Arguments arguments;
  Columns<OPERANDS> columns;
  Space<REDUCED_RANK, OPERANDS> reduced;
  f64 divisor;
};

using R = REDUCTION<Value>;

KERNEL(THREADS, 2) {
  const auto share = p.columns.share();
  const auto& vector = share.vector;
  const auto fetch = [&](Index row) {
    return p.arguments.load(vector.offsets + p.reduced.locate(row).offsets, p.columns.across.steps, vector.at, share.span);
  };
  const auto convert = [&](const Inputs& inputs) { return as<Value>(p.arguments.evaluate(inputs)); };

  Pack<R::State, VECTOR> totals;
  if (!p.columns.fold<R>(share, totals, fetch, convert) || threadIdx.y) return;
  const Line<Out, OUT_ACCESS, VECTOR> out(p.arguments.origins[OUT], vector.offsets[OUT], p.columns.across.steps[OUT]);
  out.store(vector.at, share.span, each([&](R::State total) { return R::finish(total, p.divisor); }, totals));
}
