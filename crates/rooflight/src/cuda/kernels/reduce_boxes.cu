// Reductions of few elements each, whose results lie in another order than x. Stored one by one, they would take longer
// than the elements do to load. A thread folds WIDTH at a time if they are SHORT, and otherwise one.
#include "boxes.cuh"
#include "strips.cuh"

struct Params {
  Columns columns;
  Boxes boxes;
};

KERNEL(THREADS) {
  const Box box = p.boxes[blockIdx.x];
  const auto early = p.boxes.early.through(box), late = p.boxes.late.through(box);
  auto* const results = cells<OUT, Raw<Out, 1>>();
#pragma unroll 1
  for (int first = 0; first < SLOTS; first += WIDTH) {
    const auto points = pack_of<WIDTH>([&](int j) { return early(first + j); });
    if (!tree(Max{}, each([](const Pass::Point& point) { return point.exists; }, points))) continue;
    const auto columns = each([](const Pass::Point& point) { return point.places; }, points);
    Pack<States, WIDTH> totals;
    if constexpr (SHORT) totals = p.columns.fold_short(columns);
    else totals[0] = p.columns.fold(columns[0], 0, 1, p.columns.height);
    UNROLLED for (int j = 0; j < WIDTH; j++) {
      const auto result = p.columns.finish(totals[j]);
      if (points[j].exists) results[points[j].cell] = result;
    }
  }
  __syncthreads();
  const auto turned = pack_of<SLOTS>([&](int k) { return results[late(k).cell]; });
  UNROLLED for (int k = 0; k < SLOTS; k++) store_if(late(k).exists, p.columns.arguments.origins[OUT], late(k).places[OUT], turned[k]);
}
