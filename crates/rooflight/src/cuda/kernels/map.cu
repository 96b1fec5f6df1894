// Elementwise expressions, in one pass. A thread owns one vector, which is enough to keep memory busy.
// Vectors are cut where the output is aligned, so that only loads are ever shifted.
#include "program.cuh"

struct Params {
  Arguments arguments;
  Vectors<RANK, OPERANDS> vectors;
};

KERNEL(THREADS) {
  const auto vector = p.vectors[Index(blockIdx.x) * THREADS + threadIdx.x];
#define LINE(operand, T, access) \
  Line<T, access, VECTOR>(p.arguments.origins[operand], vector.offsets[operand], p.vectors.steps[operand])
#define LOAD(operand, T, access) LINE(operand, T, access).raw(at, span),

  const auto out = LINE(OUT, Out, OUT_ACCESS);
  const i64 at = vector.at - out.lead();
  const Span span = Span::of(at, vector.length);
  out.store(at, span, p.arguments.evaluate({EACH_INPUT(LOAD)}));
}
