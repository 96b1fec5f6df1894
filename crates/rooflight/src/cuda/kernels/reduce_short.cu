// Reductions of just DEPTH elements to a result. A thread takes WIDTH vectors of results, to keep memory busy.
#include "strips.cuh"

struct Params {
  Columns columns;
  Numbering<RANK, OPERANDS> across;
  u64 vectors;
};

KERNEL(THREADS) {
  const auto numbers = pack_of<WIDTH>([&](int j) { return (Index(blockIdx.x) * WIDTH + j) * THREADS + threadIdx.x; });
  const auto vectors = each([&](Index number) { return p.across[min(number, Index(p.vectors) - 1)]; }, numbers);
  const auto results = p.columns.reduce_short(vectors);
  UNROLLED for (int j = 0; j < WIDTH; j++)
    if (numbers[j] < Index(p.vectors)) p.columns.store(vectors[j], results[j]);
}
