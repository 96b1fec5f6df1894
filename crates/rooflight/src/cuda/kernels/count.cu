// bincount and histogram. The blocks stay, and take tiles in turn. The order does not matter, so vectors are cut where
// x is aligned.
#include "counting.cuh"
#include "memory.cuh"

struct Params {
  void* x;
  Vectors<RANK, 2> vectors;
  u64 tiles;
  Totals totals;
  u64 zeroes_totals;  // Whether it is a lone block, which needs no launch before it.
  EvenBins edges;
};

constexpr Access LOADED = X_ACCESS == Access::Shifted ? Access::Aligned : X_ACCESS;

__forceinline__ u32 bin_of(const Params& p, Compute<In> x) {
  if constexpr (HAS_EDGES) return p.edges.bin_of(x);
  else return sizeof(In) == 8 && u64(x) >> 32 ? NO_BIN : u32(i64(x));
}

KERNEL(BLOCK, RESIDENT) {
  __shared__ Counters counters;
  if (p.zeroes_totals)
    for (u32 bin = threadIdx.x; bin < u32(p.totals.bins); bin += BLOCK) p.totals.first[bin * p.totals.step] = 0;
  counters.start(p.totals);
  for (Index tile = blockIdx.x; tile < Index(p.tiles); tile += gridDim.x) {
    Pack<Span, DEPTH> spans;
    const auto raws = pack_of<DEPTH>([&](int k) {
      const auto vector = p.vectors[(tile * DEPTH + k) * BLOCK + threadIdx.x];
      const Line<In, X_ACCESS, VECTOR> line(p.x, vector.offsets[X], p.vectors.steps[X]);
      const i64 at = vector.at - line.lead();
      spans[k] = vector.length ? Span::of(at, vector.length) : Span{};
      return Line<In, LOADED, VECTOR>(line.first, 0, line.step).raw(at, spans[k]);
    });
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const auto bins = each([&](Compute<In> x) { return bin_of(p, x); }, unpack(raws[k]));
      counters.add(p.totals, padded(bins, spans[k], NO_BIN), tile * DEPTH + k);
    }
  }
  counters.finish(p.totals);
}
