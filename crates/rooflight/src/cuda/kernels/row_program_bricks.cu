// Row programs over bricks, for rows that are not dense or that lie in another order in each operand.
//
// The teams are those of row_program.cu. In Lanes, a block takes its brick's rows in turn. In the others a run is one
// thread's, and a brick is a slice of several rows. Where they do not meet, there may be more runs than threads.
#include "layers.cuh"
#include "row_stages.cuh"

struct Params {
  Bricks bricks;
  Scalars scalars;
  f64 inverse_length;
  i64 first_end, window;
  u64 board;
  StripTrees trees;
};

#define LINE(operand, N, T, access, ...) \
  __VA_ARGS__::template line<T, access, N>(origins[operand], run.offsets[operand], line.steps[operand], words)
// Results may take the place of what has been loaded.
#define AFTER_LOADS                \
  asm volatile("" ::: "memory"); \
  if (p.bricks.is_overlaid) __syncthreads();

KERNEL(MOST_THREADS) {
  const u64* const words = p.scalars.words;
  // What was read last is still in L2.
  const Brick brick = p.bricks[TEAM == Team::Revisit ? gridDim.x - 1 - blockIdx.x : blockIdx.x];
  p.bricks.fetch(brick);
  Layers meetings(p.bricks, brick, p.trees, shared_at(p.board));
  const u32 runs = u32(p.bricks.lines.value) * (TEAM == Team::Lanes ? 1 : (p.bricks.piece_length() + RUN - 1) / RUN);
  u32 first = 0;
#pragma unroll 1
  do {
    Index layer = TEAM == Team::Lanes ? 0 : first + threadIdx.x;
    const Index number = TEAM == Team::Lanes ? first + threadIdx.x / LANES : p.bricks.lines.divide(layer);
    const int row = layer * RUN, left = brick.rows - row;
    const BrickLine line = p.bricks.line(brick, number, left > 0 ? row : 0);
    const i64 start = TEAM == Team::Lanes ? 0 : i64(brick.piece) * p.bricks.piece_length() + row;
    const OwnRun run{line.number, brick.piece, start, line.exists ? max(min(left, RUN), 0) : 0, line.offsets};
    const auto& origins = line.origins;
    const Span seen = visible(p, run);
    if (first == 0) await_rooms();
    STAGES
  } while ((TEAM == Team::Lanes || TEAM == Team::Revisit) && (first += blockDim.x / LANES) < runs);
  p.bricks.store(brick);
}
