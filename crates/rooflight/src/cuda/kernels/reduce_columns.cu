// Reductions down columns, in one pass.
//
// A block is a strip of vectors by a chunk of rows, which its layers take in turn, DEPTH at a time. Threads are numbered
// as memory is: blockDim.x vectors, then the layers, and then further slabs of as many vectors. The last block of a
// strip to finish folds its chunks.
#include "grid.cuh"
#include "strips.cuh"

struct Params {
  Columns columns;
  Numbering<RANK, OPERANDS> across;
  u64 vectors, chunk_height, chunks, strip_width;
  Divisor strips, layers;
  States* states;  // For each chunk of each vector.
  u32* counters;   // One per strip.
};

static_assert(sizeof(R::State) <= STATE_BYTES);

// Leaves the totals in the first layer. There is one, or an even number.
__forceinline__ void across_layers(States& totals, u32 layer, u32 layers, u32 place, u32 strip_width) {
  // A layer posts once, where no other has anything left to read.
  __shared__ R::State posts[VECTOR][BLOCK / 2];
  const auto post_of = [&](u32 own) { return (own < layers / 2 ? own : own - layers / 2) * strip_width + place; };
#pragma unroll 1
  for (u32 left = layers; left > 1;) {
    const u32 half = (left + 1) / 2;
    if (half <= layer && layer < left) {
      UNROLLED for (int i = 0; i < VECTOR; i++) posts[i][post_of(layer)] = totals[i];
    }
    __syncthreads();
    if (layer + half < left) {
      auto posted = pack_of<VECTOR>([&](int i) { return posts[i][post_of(layer + half)]; });
      share_counts(R{}, posted);
      totals = each(R::combine, totals, posted);
      share_counts(R{}, totals);
    }
    left = half;
  }
}

KERNEL(BLOCK, RESIDENT / BLOCK) {
  Index chunk = blockIdx.x, slab = threadIdx.y;
  const u32 strip = p.strips.divide(chunk), layer = p.layers.divide(slab), layers = p.layers.value;
  const u32 place = slab * blockDim.x + threadIdx.x, strip_width = p.strip_width, chunks = p.chunks;
  const Index number = Index(strip) * strip_width + place;
  const auto vector = p.across[min(number, Index(p.vectors) - 1)];

  const Index first = chunk * Index(p.chunk_height);
  Index count = min(Index(p.chunk_height), Index(p.columns.height) - first) + layers - 1 - layer;
  p.layers.divide(count);
  States totals = p.columns.fold(vector, first + layer, layers, count);
  across_layers(totals, layer, layers, place, strip_width);

  if (CHUNKED) {
    States* const stored = p.states + u64(strip) * chunks * strip_width + place;
    if (layer == 0) stored[chunk * strip_width] = totals;
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x + threadIdx.y == 0 && arrives_last(p.counters + strip, chunks))) return;
    constexpr int AT_ONCE = sizeof(States) > 64 ? 1 : sizeof(States) > 32 ? 2 : sizeof(States) > 16 ? 4 : 8;
    totals = splat<VECTOR>(R::identity());
#pragma unroll 1
    for (u32 first = layer; first < chunks; first += AT_ONCE * layers) {
      const auto parts = pack_of<AT_ONCE>([&](int k) { return stored[min(first + k * layers, chunks - 1) * strip_width]; });
      UNROLLED for (int k = 0; k < AT_ONCE; k++)
        if (first + k * layers < chunks) totals = each(R::combine, totals, parts[k]);
    }
    across_layers(totals, layer, layers, place, strip_width);
  }
  if (layer == 0 && number < Index(p.vectors)) p.columns.store(vector, p.columns.finish(totals));
}
