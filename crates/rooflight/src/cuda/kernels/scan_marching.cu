// Scans down so many columns that a block marches through a whole strip, and so waits for no other. Each column is one
// serial loop, which suits only a fold that needs no wider carry.
//
// The first BLOCK threads move rows, a turn at a time, and each of the others walks a column. Of the SETS of panels, one
// is stored while the next is walked and the rest are fetched.
#include "scan_panels.cuh"

struct Params {
  ColumnScan scan;
  i64 height;
};

constexpr u32 AHEAD = SETS - 2;
// Few warps walk, so each must hide the delay of shared memory by itself.
constexpr int AT_ONCE = PIECE > 24 ? PIECE / 2 : PIECE;

KERNEL(BLOCK + COLUMNS) {
  const Index strip = blockIdx.x, turns = (Index(p.height) + PIECE - 1) / PIECE;
  const Plain factor = p.scan.factor(strip);
  const auto rows_in = [&](Index turn) { return int(min(Index(p.height) - turn * PIECE, Index(PIECE))); };
  const auto column_in = [&](Index turn) { return p.scan.column<SETS>(strip, {i64(turn * PIECE), rows_in(turn)}, factor, turn % SETS); };
  const u32 number = threadIdx.x % COLUMNS;
  const bool moves = threadIdx.x < BLOCK, walks = !moves && p.scan.strips.has(strip, number);
  State state = walks ? p.scan.recurrence.start(p.scan.strips.offsets(strip, number)) : R::start();

#pragma unroll 1
  for (Index fetched = 0; fetched <= turns + AHEAD; fetched++) {
    // Before the first turn they wrap round.
    const Index walked = fetched - AHEAD, stored = walked - 1;
    if (moves) {
      if (fetched < turns) fetch(column_in(fetched));
      if (stored < turns) column_in(stored).out.store();
      await_all_but<AHEAD - 1>();
    } else if (walks && walked < turns) {
      state = column_in(walked).scan<AT_ONCE>(0, rows_in(walked), {state}, {});
    }
    __syncthreads();
  }
}
