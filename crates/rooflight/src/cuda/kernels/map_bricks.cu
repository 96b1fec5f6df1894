// Elementwise expressions of narrow elements, whose operands lie in different orders. Taken from memory one by one,
// too few of those would be on their way at once. A thread's vector has every so many rows of one line of a brick.
#include "program.cuh"
// It needs the number of OPERANDS.
#include "bricks.cuh"

struct Params {
  Bricks bricks;
  Scalars scalars;
  Divisor layers;  // The vectors of a line.
};

KERNEL(THREADS, 4) {
  const Brick brick = p.bricks[blockIdx.x];
  p.bricks.fetch(brick);
  await_rooms();
  const u32 layers = p.layers.value;
#pragma unroll 1
  for (u32 vector = threadIdx.x; vector < layers * u32(p.bricks.lines.value); vector += THREADS) {
    Index layer = vector;
    const Index number = p.bricks.lines.divide(layer);
    const BrickLine line = p.bricks.line(brick, number, layer);
    Index rows = brick.rows + layers - 1 - layer;
    p.layers.divide(rows);
    const Span span{0, line.exists ? int(rows) : 0};
    const auto steps = each([&](i64 step) { return step * layers; }, line.steps);
    Arguments own{p.scalars};
    UNROLLED for (int i = 0; i < OPERANDS; i++) own.origins[i] = line.origins[i];
    Line<Out, Access::Staged, VECTOR>(line.origins[OUT], 0, steps[OUT]).store(0, span, own.evaluate(own.load(line.offsets, steps.at, 0, span)));
  }
  p.bricks.store(brick);
}
