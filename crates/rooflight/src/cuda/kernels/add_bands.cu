// Adds the bands of a row program's sums over rows. They are few and in L2, so what counts is to wait for them once.
// A block has a strip of a warp's columns, and its layers take the bands in turn.
#include "memory.cuh"
#include "reductions.cuh"

struct Params {
  struct {
    void *sums, *out;
    i64 step;
    f64 divisor;
  } totals[OUTPUTS];
  u64 bands, pitch, length;
  Divisor strips;
};

using Value = Compute<Out>;
using R = MeanOf<Value>;

KERNEL(MAX_THREADS) {
  Index output = blockIdx.x;
  const Index column = p.strips.divide(output) * WARP + threadIdx.x;
  // An index that is no constant would copy them all to local memory.
  auto total = p.totals[0];
  UNROLLED for (int other = 1; other < OUTPUTS; other++)
    if (output == other) total = p.totals[other];
  const Value* const sums = (Value*)total.sums + min(column, Index(p.length) - 1);
  R::State state = R::identity();
  for (Index first = threadIdx.y; first < p.bands; first += DEPTH * blockDim.y) {
    const auto values = pack_of<DEPTH>([&](int k) {
      const Index band = first + k * blockDim.y;
      return band < p.bands ? sums[band * p.pitch] : Value(0);
    });
    state = R::combine(state, R::lift(values, DEPTH, 0));
  }
  __shared__ R::State layers[MAX_THREADS / WARP][WARP];
  layers[threadIdx.y][threadIdx.x] = state;
  __syncthreads();
  if (threadIdx.y || column >= p.length) return;
#pragma unroll 4
  for (u32 layer = 1; layer < blockDim.y; layer++) state = R::combine(state, layers[layer][threadIdx.x]);
  const Line<Out, Access::Strided, 1> out(total.out, 0, total.step);
  out.store(column, {0, 1}, splat<1>(R::finish(state, total.divisor)));
}
