// The columns and shifts of a Sobol fill, as ops/sobol/net.rs defines them. A warp takes a dimension, and a lane a bit.
#include "generators.cuh"
#include "space.cuh"
#include "warp.cuh"

static_assert(BITS == WARP);

struct Params {
  u32* columns;  // A row of the dimensions for each bit, and then one of their shifts.
  const u32* directions;
  u64 dimensions, scrambles;
  Philox generator;
};

KERNEL(THREADS) {
  const u32 thread = blockIdx.x * THREADS + threadIdx.x, dimension = thread / BITS, bit = thread % BITS;
  if (dimension >= p.dimensions) return;
  const uint4 block = p.scrambles ? p.generator[thread / 4] : uint4{};
  const u32 word = bit & 2 ? (bit & 1 ? block.w : block.z) : (bit & 1 ? block.y : block.x);
  const u32 flipped = (word >> 1 | 1u << 31) >> bit, direction = p.directions[thread];
  u32 scrambled = 0;
  UNROLLED for (int digit = 0; digit < BITS; digit++)
    scrambled ^= __shfl_sync(ALL_LANES, flipped, digit) * (direction << digit >> 31);
  const u32 before = __shfl_up_sync(ALL_LANES, scrambled, 1);
  p.columns[bit * p.dimensions + dimension] = bit ? scrambled ^ before : scrambled;
  if (bit == BITS - 1) p.columns[BITS * p.dimensions + dimension] = word;
}
