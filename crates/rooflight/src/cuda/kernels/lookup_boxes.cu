// Elementwise expressions that look up entries of a table which lies in another order than the output. They are
// evaluated in the table's order.
#include "boxes.cuh"

struct Params {
  Arguments arguments;
  Boxes boxes;
};

KERNEL(THREADS) {
  const Box box = p.boxes[blockIdx.x];
  const auto early = p.boxes.early.through(box), late = p.boxes.late.through(box);
  auto* const posted = cells<OUT, Raw<Out, 1>>();
  const auto inputs = pack_of<SLOTS>([&](int k) { return p.arguments.load(early(k).places); });
  const auto results = each([&](const Inputs& own) { return repack<Out>(p.arguments.evaluate(own)); }, inputs);
  UNROLLED for (int k = 0; k < SLOTS; k++)
    if (early(k).exists) posted[early(k).cell] = results[k];
  store_turned(posted, late, p.arguments.origins[OUT]);
}
