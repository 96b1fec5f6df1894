// Random fills. A block owns THREADS * DEPTH neighbouring vectors, and a thread every THREADS-th of them.
// Vectors are cut where the generator's blocks are, so that every word is used.
#include "generators.cuh"
#include "space.cuh"

static_assert(PER == PER_BLOCK<Out>);

struct Params {
  void* out;
  GENERATOR generator;
  u64 offset;
  Vectors<RANK, 2> vectors;
};

KERNEL(THREADS) {
  const Index first = Index(blockIdx.x) * DEPTH * THREADS + threadIdx.x;
  const auto fill = [&](Index number, bool whole) {
    const auto vector = p.vectors[number];
    const u64 start = p.offset + vector.offsets[INDEX];
    const i64 at = vector.at - i64(start % PER);
    const Line<Out, OUT_ACCESS, VECTOR> out(p.out, vector.offsets[OUT], p.vectors.steps[OUT]);
    const Span span = whole ? Span{0, VECTOR} : Span::of(at, vector.length);
    out.store(at, span, draw_blocks<Out, Distribution::DISTRIBUTION, VECTOR / PER>(p.generator, start / PER + u64(vector.at) / PER));
  };

  // Arithmetic bounds this kernel, so the blocks inside a single line skip the checks for its ends.
  if (RANK == 1 && blockIdx.x && i64(blockIdx.x + 1ll) * DEPTH * THREADS * VECTOR <= p.vectors.length) {
    UNROLLED for (int k = 0; k < DEPTH; k++) fill(first + k * THREADS, true);
  } else {
#pragma unroll 1
    for (int k = 0; k < DEPTH && first + k * THREADS < p.vectors.space.count; k++) fill(first + k * THREADS, false);
  }
}
