// Programs over whole rows, which the host prints as STAGES. See rows.cuh for who owns what.
//
// A row is read once and held in registers. One that is too long for that is read again for each stage: a Grid
// feeds that stage's statistics, and at last a Revisit stores the outputs.
//
// For a sum over rows, the blocks stay and take rows in turn. A block's rows are a band, whose sums it keeps in
// registers and stores in the end, for add_bands.cu.
#include "ahead.cuh"
#include "meetings.cuh"
#include "row_stages.cuh"

struct Params {
  void* origins[OPERANDS];
  Scalars scalars;
  Rows<OPERANDS> rows;
  f64 inverse_length;
  i64 first_end, window;
  u64 blocks, pitch;  // As many as would take one turn each, and the elements from one band's sums to the next's.
  MergeTrees trees;
};

// A band's sums, over BAND_ROWS so that they cannot overflow.
template <class T> struct BandSums {
  Pack<Pack<T, VECTOR>, DEPTH> sums{};

  __forceinline__ void add(const OwnRun& run, int k, const Pack<T, VECTOR>& values) {
    // In other teams, a run that is empty is so in every row, and stores nothing.
    if (TEAM != Team::Lanes || run.count) sums[k] = each([](T value, T sum) { return fma(value, T(1) / BAND_ROWS, sum); }, values, sums[k]);
  }

  // The run is the band's first. Rows that lie abreast in a block make one band.
  __forceinline__ void store(void* bands, u64 pitch, const OwnRun& run) {
    constexpr int ABREAST = TEAM == Team::Lanes ? LANE_WARPS * WARP / LANES : 1;
    const Line<T, Access::Aligned, VECTOR> line(bands, run.row / ABREAST * pitch + run.start, 1);
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      if constexpr (ABREAST > 1) sums[k] = of_block(each([](T sum) { return sum / ABREAST; }, sums[k]));
      if (ABREAST == 1 || threadIdx.x < LANES) line.store(vector_at(k), run.span(k), sums[k]);
    }
  }

  // The first team gets the sum of all the teams' vectors.
  static __forceinline__ Pack<T, VECTOR> of_block(Pack<T, VECTOR> own) {
    const auto plus = [](const Pack<T, VECTOR>& a, const Pack<T, VECTOR>& b) { return each(Sum{}, a, b); };
    UNROLLED for (int distance = LANES; distance < WARP; distance *= 2)
      own = plus(own, each([&](T sum) { return __shfl_xor_sync(ALL_LANES, sum, distance); }, own));
    __shared__ Pack<T, VECTOR> warps[LANE_WARPS][LANES];
    __syncthreads();
    if (threadIdx.x % WARP < LANES) warps[threadIdx.x / WARP][threadIdx.x % WARP] = own;
    __syncthreads();
    return tree(plus, pack_of<LANE_WARPS>([&](int warp) { return warps[warp][threadIdx.x % LANES]; }));
  }
};

// A revisit takes one slice of every row before the next, or a long row's weights would leave L2 between their uses.
inline u32 own_block(const Rows<OPERANDS>& rows) {
  if (!SLICE_BY_SLICE) return blockIdx.x;
  const u32 count = rows.space.count;
  return blockIdx.x % count * u32(rows.slices.value) + blockIdx.x / count;
}

#define LINE(operand, N, T, access, ...) \
  __VA_ARGS__::template line<T, access, N>(origins[operand], run.offsets[operand], p.rows.steps[operand], words)
// The cluster's barrier comes early, so that it has passed by the first meeting.
#define AFTER_LOADS                                                       \
  if (BANDED && block + gridDim.x < p.blocks) ask_for(block + gridDim.x); \
  if (!BANDED || block == blockIdx.x) meetings.prepare();

KERNEL(MOST_THREADS) {
  const u64* const words = p.scalars.words;
  const auto& origins = p.origins;
  Meetings<OPERANDS> meetings(p.rows, p.trees);
  const auto ask_for = [&](u32 block) {
    const OwnRun run = p.rows.run(block);
    ASKS
  };
  BEFORE_ROWS
  u32 block = own_block(p.rows);
  ask_for(block);
#pragma unroll 1
  do {
    const OwnRun run = p.rows.run(block);
    const Span seen = visible(p, run);
    STAGES
  } while (BANDED && (block += gridDim.x) < p.blocks);
  const OwnRun run = p.rows.run(blockIdx.x);
  AFTER_ROWS
}
