// Random fills. A block owns THREADS * DEPTH neighbouring vectors, and a thread every THREADS-th of them.
// Vectors are cut where the generator's blocks are, so that every word is used.
#include "generators.cuh"
#include "memory.cuh"
#include "space.cuh"

enum class Distribution { Bits, Uniform, OpenUniform, Normal };

constexpr int INDEX = 1, PER_BLOCK = same<Out, f64> ? 2 : 4;

struct Params {
  void* out;
  GENERATOR generator;
  u64 offset;
  Vectors<RANK, 2> vectors;
};

template <class T> __forceinline__ auto draw(Block words) {
  if constexpr (same<T, u32>) return words;
  else if constexpr (DISTRIBUTION == Distribution::Normal) return normals<T>(words);
  else return uniforms<T, DISTRIBUTION == Distribution::OpenUniform>(words);
}

__forceinline__ auto draw_vector(const Params& p, u64 first_block) {
  const auto blocks = pack_of<VECTOR / PER_BLOCK>([&](int i) { return draw<Out>(p.generator[first_block + i]); });
  return pack_of<VECTOR>([&](int i) { return blocks[i / PER_BLOCK][i % PER_BLOCK]; });
}

KERNEL(THREADS) {
  const Index first = Index(blockIdx.x) * DEPTH * THREADS + threadIdx.x;
  const auto fill = [&](Index number, bool whole) {
    const auto vector = p.vectors[number];
    const u64 start = p.offset + vector.offsets[INDEX];
    const i64 at = vector.at - i64(start % PER_BLOCK);
    const Line<Out, OUT_ACCESS, VECTOR> out(p.out, vector.offsets[OUT], p.vectors.steps[OUT]);
    const Span span = whole ? Span{0, VECTOR} : Span::of(at, vector.length);
    out.store(at, span, draw_vector(p, start / PER_BLOCK + u64(vector.at) / PER_BLOCK));
  };

  // Arithmetic bounds this kernel, so the blocks inside a single line skip the checks for its ends.
  if (RANK == 1 && blockIdx.x && i64(blockIdx.x + 1ll) * DEPTH * THREADS * VECTOR <= p.vectors.length) {
    UNROLLED for (int k = 0; k < DEPTH; k++) fill(first + k * THREADS, true);
  } else {
#pragma unroll 1
    for (int k = 0; k < DEPTH && first + k * THREADS < p.vectors.space.count; k++) fill(first + k * THREADS, false);
  }
}
