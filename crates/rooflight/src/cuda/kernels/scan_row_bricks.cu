// Scans along short rows that lie in another order in each operand. They get the bits that scan_rows.cu gives them.
#include "bricks.cuh"
#include "scan_runs.cuh"

struct Params {
  Bricks bricks;
  Recurrence recurrence;
};

KERNEL(THREADS, RESIDENT) {
  static_assert(TEAM == Team::Lanes);
  const Brick brick = p.bricks[blockIdx.x];
  p.bricks.fetch(brick);
  await_rooms();
#pragma unroll 1
  for (u32 first = 0; first < u32(p.bricks.lines.value); first += THREADS / LANES) {
    const BrickLine line = p.bricks.line(brick, first + threadIdx.x / LANES);
    RowScan scan{line.origins[OUT], line.origins[X], p.recurrence};
    scan.recurrence.factors = line.origins[scan.FACTORS];
    UNROLLED for (int i = 0; i < OPERANDS; i++) scan.rows.steps[i] = line.steps[i];
    const State start = p.recurrence.start(line.offsets);
    scan.scan_run({0, 0, 0, line.exists ? brick.rows : 0, line.offsets}, Crew{}, [&](Step) { return Ends<State>{start}; });
  }
  p.bricks.store(brick);
}
