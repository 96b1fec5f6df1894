// Scans down columns, in one pass.
#include "scan_panels.cuh"
#include "scan_turns.cuh"

struct Params {
  ColumnScan scan;
  Cuts cuts;
  PieceTrees<Steps> trees;
  u64 prefetch_distance;  // In blocks. None if it is 0.
};

__forceinline__ void take_turn(const Params& p, Index strip, u32 tile, const Turn& turn, u32 launch) {
  const Column column = p.scan.column(strip, turn, p.scan.factor(strip));
  fetch(column);
  const Groups groups(p.cuts, turn);
  await_panels();
  scan_turn(column, groups, p.trees, strip, tile, turn, launch, p.scan.strips.has(strip, column.number), [&](Part part) {
    return p.scan.recurrence.start(p.scan.strips.offsets(strip, column.number), SEGMENTED ? p.cuts.unmirrored(part.segment) : 0);
  });
  __syncthreads();
  column.out.store();
}

KERNEL(BLOCK, RESIDENT) {
  const Ticket ticket = p.trees.take_ticket();
  if (const Index ahead = ticket.number + p.prefetch_distance; p.prefetch_distance) {
    if (threadIdx.x == 0) p.scan.strips.prefetch<In>(p.scan.x, X, p.cuts.segments.length, ahead);
    if (PREFETCHES_FACTORS && threadIdx.x == WARP)
      p.scan.strips.prefetch<Factor>(p.scan.recurrence.factors, p.scan.FACTORS, p.cuts.segments.length, ahead);
  }
  Index tile = ticket.number;
  const Index strip = p.scan.strips.count.divide(tile);
  if (PREFETCHES_NODES) p.trees.prefetch(strip, tile);
  for_turns(p.cuts, tile, [&](const Turn& turn) { take_turn(p, strip, tile, turn, ticket.launch); });
}
