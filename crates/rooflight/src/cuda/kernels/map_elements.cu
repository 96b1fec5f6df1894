// Elementwise expressions that look up an entry of a table for each element, into an output whose lines abut.
// Neighbouring threads take neighbouring elements, so that their indices and entries lie as close together as they can.
#include "numbering.cuh"
#include "program.cuh"

struct Params {
  Arguments arguments;
  Numbering<RANK, OPERANDS> elements;
  u64 count;
};

KERNEL(THREADS, 4) {
  const Index first = Index(blockIdx.x) * DEPTH * THREADS + threadIdx.x, count = p.count;
  const auto inputs = pack_of<DEPTH>([&](int k) { return p.arguments.load(p.elements[min(first + k * THREADS, count - 1)]); });
  // Or the compiler would put off the later indices' loads.
  __syncwarp();
  const auto results = each([&](const Inputs& own) { return repack<Out>(p.arguments.evaluate(own)); }, inputs);
  Bits<Out>* const out = (Bits<Out>*)p.arguments.origins[OUT] + first;
  UNROLLED for (int k = 0; k < DEPTH; k++)
    if (k * THREADS < offset_of(count - first)) out[k * THREADS] = results[k].get(0);
}
