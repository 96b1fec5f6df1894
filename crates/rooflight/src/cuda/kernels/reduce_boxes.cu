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
    Pack<Raw<Out, 1>, WIDTH> own;
    if constexpr (SHORT) own = p.columns.reduce_short(columns);
    else own[0] = p.columns.finish(p.columns.fold(columns[0], 0, 1, p.columns.height));
    UNROLLED for (int j = 0; j < WIDTH; j++)
      if (points[j].exists) results[points[j].cell] = own[j];
  }
  store_turned(results, late, p.columns.arguments.origins[OUT]);
}
