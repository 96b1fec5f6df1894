// Elementwise expressions whose lines are short, and abut in the output. A thread owns one vector of all the lines
// together. Inputs that lie as the output does are loaded as vectors, and the GATHERED ones an element at a time.
#include "numbering.cuh"
#include "program.cuh"

struct Params {
  Arguments arguments;
  Numbering<RANK, OPERANDS> elements;
  u64 count;
};

using Gather = Pack<Places<OPERANDS>, VECTOR>;

// Past the last element, they are those of others.
__forceinline__ Gather places_from(const Params& p, Index first) {
  if constexpr (!LONG_LINES) return pack_of<VECTOR>([&](int i) { return p.elements[min(first + i, Index(p.count) - 1)]; });
  // No line is shorter than a vector, which so lies on two at most.
  const Divisor& length = p.elements.axes[RANK - 2].points;
  Index line = first;
  const Index left = Index(length.value) - length.divide(line);
  const auto front = p.elements[first], next = p.elements[min(first + left, Index(p.count - length.value))];
  return pack_of<VECTOR>([&](int i) {
    return pack_of<OPERANDS>([&](int operand) {
      const Index step = p.elements.axes[RANK - 1].jumps[operand];
      return (i < left ? front[operand] : next[operand] - left * step) + i * step;
    });
  });
}

template <int OPERAND, class T, Access A, class Source>
__forceinline__ auto load(const Params& p, const Gather& places, Index first, Span span) {
  if constexpr (GATHERED >> OPERAND & 1) {
    Raw<T, VECTOR> raw{};
    UNROLLED for (int i = 0; i < VECTOR; i++) raw.put(i, ((const Bits<T>*)p.arguments.origins[OPERAND])[offset_of(places[i][OPERAND])]);
    return raw;
  } else {
    return INPUT_LINE(p.arguments, 0, A != Access::Broadcast, OPERAND, T, A, Source).raw(first, span);
  }
}

KERNEL(THREADS) {
  const Index first = (Index(blockIdx.x) * THREADS + threadIdx.x) * VECTOR;
  if (first >= Index(p.count)) return;
  const Span span{0, int(min(Index(p.count) - first, Index(VECTOR)))};
  const Gather places = places_from(p, first);
#define LOAD(operand, ...) load<operand, __VA_ARGS__>(p, places, first, span),
  Line<Out, Access::Aligned, VECTOR>(p.arguments.origins[OUT], 0, 1).store(first, span, p.arguments.evaluate({EACH_INPUT(LOAD)}));
}
