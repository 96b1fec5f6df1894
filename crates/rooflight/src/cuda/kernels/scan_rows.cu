// Scans along whole rows, in one pass. See scan_runs.cuh for a tile, and lookback.cuh for how tiles meet.
#include "lookback.cuh"
#include "scan_runs.cuh"

struct Params {
  RowScan scan;
  Chains chains;
};

// Each warp asks for its run of a later block.
__forceinline__ void prefetch(const RowScan& scan, u32 block) {
  if constexpr (ARCH >= 90 && TEAM != Team::Lanes) {
    block += scan.prefetch_distance;
    if (threadIdx.x % WARP || !scan.prefetch_distance || block >= gridDim.x) return;
    const auto run = scan.rows.run<REVERSE>(block);
    if (run.count) scan.prefetch(run.offsets, run.count);
  }
}

KERNEL(THREADS, RESIDENT) {
  __shared__ Step totals[WARPS];
  const Ticket ticket = TEAM == Team::Grid ? p.chains.take_ticket() : Ticket{blockIdx.x};
  const auto run = p.scan.rows.run<REVERSE>(ticket.number);
  Crew crew{0, int(blockDim.x / WARP), totals};
  // In a short row, the warps that the last tile has no work for make room for other blocks. One can look back.
  if (TEAM == Team::Grid && run.slice < WARP) {
    crew.count = min((p.scan.rows.length - run.start + RUN - 1 + crew.place() * RUN) / RUN, i64(WARPS));
    if (crew.place() >= crew.count) return prefetch(p.scan, ticket.number);
  }
  State start = R::start();
  p.scan.scan_run(run, crew, [&] {
    if (run.count || TEAM != Team::Lanes) start = p.scan.recurrence.start(run.offsets);
    prefetch(p.scan, ticket.number);
  }, [&](Step total) {
    return TEAM == Team::Grid ? p.chains.through_window<R>(ticket, run.slice, total, start) : Ends<State>{start};
  });
}
