// Scans down columns so short that a thread walks a vector of them alone, with no wider carry.
#include "memory.cuh"
#include "scan.cuh"

struct Params {
  void *out, *x;
  Recurrence recurrence;
  Vectors<RANK, OPERANDS> across;
  i64 height, down[OPERANDS];
};

KERNEL(THREADS, 3) {
  const auto vector = p.across[Index(blockIdx.x) * THREADS + threadIdx.x];
  const Span columns = Span::of(vector.at, vector.length);
  const auto span = [&](int row) { return Span{0, row < int(p.height) ? columns.to : 0}; };
  const auto offset = [&](int operand, int row) { return vector.offsets[operand] + row * p.down[operand]; };

  auto states = pack_of<VECTOR>([&](int i) {
    if (!columns.has(i)) return R::start();
    return p.recurrence.start(pack_of<OPERANDS>([&](int operand) { return vector.offsets[operand] + (vector.at + i) * p.across.steps[operand]; }));
  });
#pragma unroll 1
  for (int first = 0; first < int(p.height); first += DEPTH) {
    const auto x = pack_of<DEPTH>([&](int k) {
      return Line<In, X_ACCESS, VECTOR>(p.x, offset(X, first + k), p.across.steps[X]).raw(vector.at, span(first + k));
    });
    const auto factors = pack_of<DEPTH>([&](int k) {
      constexpr int A = FACTOR % OPERANDS;
      const Line<Factor, FACTOR_ACCESS, VECTOR> line(p.recurrence.factors, offset(A, first + k), p.across.steps[A]);
      return HAS_FACTORS ? line.raw(vector.at, span(first + k)) : Raw<Factor, VECTOR>{};
    });
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const auto before = states;
      const auto gains = HAS_FACTORS ? as<Plain>(unpack(factors[k])) : splat<VECTOR>(Plain(p.recurrence.factor));
      states = each(R::next, states, elements_of(unpack(x[k]), gains));
      const Line<Out, OUT_ACCESS, VECTOR> out(p.out, offset(OUT, first + k), p.across.steps[OUT]);
      out.store(vector.at, span(first + k), each(R::result, EXCLUSIVE ? before : states));
    }
  }
}
