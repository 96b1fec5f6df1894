// Elementwise expressions, in one pass. A thread owns one vector, which is enough to keep memory busy, or DEPTH narrow
// ones. Vectors are cut where the output is aligned, so that only loads are ever shifted.
#include "program.cuh"

struct Params {
  Arguments arguments;
  Vectors<RANK, OPERANDS> vectors;
};

KERNEL(THREADS) {
  const auto vectors = pack_of<DEPTH>([&](int k) { return p.vectors[(Index(blockIdx.x) * DEPTH + k) * THREADS + threadIdx.x]; });
  const auto out = [&](int k) { return Line<Out, OUT_ACCESS, VECTOR>(p.arguments.origins[OUT], vectors[k].offsets[OUT], p.vectors.steps[OUT]); };
  const auto at = [&](int k) { return vectors[k].at - out(k).lead(); };
  const auto span = [&](int k) { return Span::of(at(k), vectors[k].length); };
  const auto inputs = pack_of<DEPTH>([&](int k) { return p.arguments.load(vectors[k].offsets, p.vectors.steps, at(k), span(k)); });
  const auto results = each([&](const Inputs& own) { return p.arguments.evaluate(own); }, inputs);
  UNROLLED for (int k = 0; k < DEPTH; k++) out(k).store(at(k), span(k), results[k]);
}
