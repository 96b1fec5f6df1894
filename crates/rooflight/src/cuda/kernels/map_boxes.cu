// Elementwise expressions with inputs that lie in another order than the output. The TURNED ones are loaded in theirs.
#include "boxes.cuh"

struct Params {
  Arguments arguments;
  Boxes boxes;
};

template <int OPERAND, class Any, class Points> __forceinline__ void post(const Pack<Any, SLOTS>& values, Points early) {
  if constexpr (TURNED >> OPERAND & 1) {
    UNROLLED for (int k = 0; k < SLOTS; k++) cells<OPERAND, Any>()[early(k).cell] = values[k];
  }
}

template <int OPERAND, class Any> __forceinline__ Any taken(const Any& own, const Pass::Point& late) {
  if constexpr (TURNED >> OPERAND & 1) return cells<OPERAND, Any>()[late.cell];
  else return own;
}

KERNEL(THREADS) {
  const Box box = p.boxes[blockIdx.x];
  const auto early = p.boxes.early.through(box), late = p.boxes.late.through(box);
#define LOAD(operand, ...)                                                                                         \
  const auto input##operand = pack_of<SLOTS>([&](int k) {                                                          \
    const auto point = TURNED >> operand & 1 ? early(k) : late(k);                                                 \
    return INPUT_LINE(p.arguments, offset_of(point.places[operand]), 1, operand, __VA_ARGS__).raw(0, {0, 1});    \
  });
#define POST(operand, ...) post<operand>(input##operand, early);
#define TAKE(operand, ...) taken<operand>(input##operand[k], point),
  EACH_INPUT(LOAD)
  EACH_INPUT(POST)
  __syncthreads();
  const auto inputs = pack_of<SLOTS>([&](int k) {
    const auto point = late(k);
    return Inputs{EACH_INPUT(TAKE)};
  });
  UNROLLED for (int k = 0; k < SLOTS; k++)
    store_if(late(k).exists, p.arguments.origins[OUT], late(k).places[OUT], repack<Out>(p.arguments.evaluate(inputs[k])));
}
