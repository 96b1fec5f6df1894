// bincount and histogram. The blocks stay, and take tiles in turn. The order does not matter, so vectors are cut where
// x is aligned. Bins that overflow shared memory only a few times are cut into windows, each with blocks of its own.
// Those all read x, and mostly find it in L2.
#include "counting.cuh"
#include "memory.cuh"

struct Params {
  void* x;
  Vectors<RANK, 2> vectors;
  u64 tiles;
  BinTotals totals;
  u64 windows, window_bins;
  u64 zeroes_totals;  // Whether each window has one block, which then needs no launch before it.
  EvenBins edges;
};

constexpr Access LOADED = X_ACCESS == Access::Shifted ? Access::Aligned : X_ACCESS;

__forceinline__ u32 bin_of(const Params& p, Compute<In> x) {
  if constexpr (HAS_EDGES) return p.edges.bin_of(x);
  else return sizeof(In) == 8 && u64(x) >> 32 ? NO_BIN : u32(i64(x));
}

template <class Counters> __forceinline__ void count(const Params& p) {
  __shared__ Counters counters;
  constexpr bool LISTS = same<Counters, ListedBins>;
  const u32 windows = p.windows, first_bin = blockIdx.x % windows * p.window_bins, turn = gridDim.x / windows;
  const BinTotals totals = p.totals.window(first_bin, p.window_bins);
  if (p.zeroes_totals)
    for (u32 bin = threadIdx.x; bin < u32(totals.bins); bin += BLOCK) totals.first[bin * totals.step] = 0;
  if constexpr (LISTS) counters.start(totals, p.edges);
  else counters.start(totals);
  for (Index tile = blockIdx.x / windows; tile < Index(p.tiles); tile += turn) {
    Pack<Span, DEPTH> spans;
    const auto raws = pack_of<DEPTH>([&](int k) {
      const auto vector = p.vectors[(tile * DEPTH + k) * BLOCK + threadIdx.x];
      const Line<In, X_ACCESS, VECTOR> line(p.x, vector.offsets[X], p.vectors.steps[X]);
      const i64 at = vector.at - line.lead();
      spans[k] = vector.length ? Span::of(at, vector.length) : Span{};
      return Line<In, LOADED, VECTOR>(line.first, 0, line.step).raw(at, spans[k]);
    });
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      if constexpr (LISTS) {
        counters.add(totals, p.edges, padded(as<f32>(unpack(raws[k])), spans[k], not_a_number<f32>()));
      } else {
        const auto bins = each([&](Compute<In> x) { return bin_of(p, x) - first_bin; }, unpack(raws[k]));
        counters.add(totals, padded(bins, spans[k], NO_BIN), tile * DEPTH + k);
      }
    }
  }
  counters.finish(totals);
}

KERNEL(BLOCK, RESIDENT) { count<COUNTERS>(p); }
