// Scans along whole rows, in one pass. See scan_runs.cuh for a tile, and lookback.cuh for how tiles meet.
#include "lookback.cuh"
#include "scan_runs.cuh"

struct Params {
  RowScan scan;
  u64 prefetch_distance;  // In blocks.
  Chains chains;
};

// The first thread asks for a later block's tile, which keeps memory busy while blocks compute or wait.
__forceinline__ void prefetch(const RowScan& scan, u32 block) {
  if (ARCH < 90 || TEAM != Team::Grid || threadIdx.x || block >= gridDim.x) return;
  const auto run = scan.rows.run<REVERSE>(block);
  scan.prefetch(run.offsets, min(scan.rows.length - run.start, i64(TILE)));
}

KERNEL(THREADS, RESIDENT + PARKS) {
  __shared__ Step totals[WARPS];
  const Ticket ticket = TEAM == Team::Grid ? p.chains.take_ticket() : Ticket{blockIdx.x};
  const auto run = p.scan.rows.run<REVERSE>(ticket.number);
  Crew crew{0, int(blockDim.x / WARP), TEAM == Team::Lanes ? 0 : warp_number(), totals};
  // In a short row, the warps that the last tile has no work for make room for other blocks. One can look back.
  if (TEAM == Team::Grid && run.slice < WARP) {
    const i64 left = p.scan.rows.length - i64(in_order(run.slice, p.scan.rows.slices.value)) * TILE;
    crew.count = runs_in(min(left, i64(TILE)));
    if (crew.place >= crew.count) return;
  }
  prefetch(p.scan, ticket.number + p.prefetch_distance);
  const State start = run.count || TEAM != Team::Lanes ? p.scan.recurrence.start(run.offsets) : R::start();
  p.scan.scan_run(run, crew, [&](Step total) {
    return TEAM == Team::Grid ? p.chains.through_window<R>(ticket, run.slice, total, start) : Ends<State>{start};
  });
}
