// Elementwise expressions, in one pass. A thread owns one vector, which is enough to keep memory busy.
// Vectors are cut where the output is aligned, so that only loads are ever shifted.
#include "program.cuh"

struct Params {
  Arguments arguments;
  Vectors<RANK, OPERANDS> vectors;
};

KERNEL(THREADS) {
  const auto vector = p.vectors[Index(blockIdx.x) * THREADS + threadIdx.x];
  const Line<Out, OUT_ACCESS, VECTOR> out(p.arguments.origins[OUT], vector.offsets[OUT], p.vectors.steps[OUT]);
  const i64 at = vector.at - out.lead();
  const Span span = Span::of(at, vector.length);
  out.store(at, span, p.arguments.evaluate(p.arguments.load(vector.offsets, p.vectors.steps, at, span)));
}
