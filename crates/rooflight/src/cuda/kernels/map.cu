// Elementwise expressions, in one pass. A block owns THREADS * DEPTH neighbouring vectors, and a thread every
// THREADS-th of them. Vectors are cut where the output is aligned, so that only loads are ever shifted.
#include "program.cuh"

struct Params {
  Arguments arguments;
  Vectors<RANK, OPERANDS> vectors;
};

KERNEL(THREADS) {
  struct Work {
    i64 out_offset, at;
    Span span;
    Inputs inputs;
  };
  const auto out_line = [&](i64 offset) {
    return Line<Out, OUT_ACCESS, VECTOR>(p.arguments.origins[OUT], offset, p.vectors.steps[OUT]);
  };

  // All loads come first, so that they are in flight together.
  const auto work = pack_of<DEPTH>([&](int k) {
    const auto vector = p.vectors[(Index(blockIdx.x) * DEPTH + k) * THREADS + threadIdx.x];
    const i64 at = vector.at - out_line(vector.offsets[OUT]).lead();
    const Span span = Span::of(at, vector.length);
#define LOAD(operand, T, access) \
  Line<T, access, VECTOR>(p.arguments.origins[operand], vector.offsets[operand], p.vectors.steps[operand]).raw(at, span),
    return Work{vector.offsets[OUT], at, span, {EACH_INPUT(LOAD)}};
  });
  UNROLLED for (int k = 0; k < DEPTH; k++)
    out_line(work[k].out_offset).store(work[k].at, work[k].span, p.arguments.evaluate(work[k].inputs));
}
