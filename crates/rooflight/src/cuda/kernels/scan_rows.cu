// Scans along rows, in one pass. See rows.cuh for who owns what, and lookback.cuh for how slices meet.
// A reverse scan cuts the row in the same places, and visits slices, warps, vectors and lanes from the last on.
#include "folds.cuh"
#include "lookback.cuh"
#include "tiles.cuh"

struct Params {
  void *out, *x;
  Rows<2> rows;
  Chains chains;
  u64 prefetch_distance;  // In blocks.
};

using Value = Partial<FOLD, Plain>;
using Wide = Carry<FOLD, Plain>;

constexpr int in_order(int i, int count) { return REVERSE ? count - 1 - i : i; }

// Keeps memory busy while blocks wait for their prefixes: each warp brings a later block's run into L2.
__forceinline__ void prefetch(const Params& p, u32 block) {
  if constexpr (ARCH >= 90 && Line<In, X_ACCESS, VECTOR>::DENSE) {
    if (threadIdx.x % WARP || block >= gridDim.x) return;
    const auto run = p.rows.run<REVERSE>(block);
    const u64 first = u64((In*)p.x + run.offsets[X]);
    if (run.count) prefetch_units(first, first + run.count * sizeof(In));
  }
}

// The fold of all that comes before this thread's run.
__forceinline__ Wide before_run(const Params& p, const Run<2>& run, Value total, u32 launch) {
  const FOLD f;
  const Value identity = FOLD::identity<Value>();
  if constexpr (TEAM == Team::Lanes) return identity;

  constexpr int WARPS = THREADS / WARP;
  const auto warps = scan_lanes<WARPS, REVERSE>(f, Wide(gather_warps(total, identity)));
  const Wide in_slice = from_lane<WARP>(warps.before, threadIdx.x / WARP);
  if constexpr (TEAM == Team::Block) return in_slice;
  else return f(p.chains.through_window(f, run.row, run.slice, warps.total, launch), in_slice);
}

KERNEL(THREADS, 4) {
  const FOLD f;
  const Value identity = FOLD::identity<Value>();
  const Ticket ticket = TEAM == Team::Grid ? p.chains.take_ticket() : Ticket{blockIdx.x};
  const auto run = p.rows.run<REVERSE>(ticket.number);
  const auto tile = load_tile(p.rows.line<In, X_ACCESS>(p.x, run, X), run.all());
  if (TEAM == Team::Grid) prefetch(p, ticket.number + p.prefetch_distance);

  Pack<Pack<Value, VECTOR>, DEPTH> results;
  Value total = identity;
  UNROLLED for (int step = 0; step < DEPTH; step++) {
    const int k = in_order(step, DEPTH);
    auto values = as<Value>(unpack(tile[k]));
    if (REVERSE) values = padded(values, run.span(k), identity);  // Forwards, what lies past the end reaches no result.
    UNROLLED for (int i = 1; i < VECTOR; i++)
      values[in_order(i, VECTOR)] = f(values[in_order(i - 1, VECTOR)], values[in_order(i, VECTOR)]);
    const auto lanes = scan_lanes<LANES, REVERSE>(f, values[in_order(VECTOR - 1, VECTOR)]);
    const Value before = f(total, lanes.before);
    UNROLLED for (int i = 0; i < VECTOR; i++)
      results[k][in_order(i, VECTOR)] = i < EXCLUSIVE ? before : f(before, values[in_order(i - EXCLUSIVE, VECTOR)]);
    total = f(total, lanes.total);
  }

  const Value before = before_run(p, run, total, ticket.launch);
  store_tile(p.rows.line<Out, OUT_ACCESS>(p.out, run, OUT), run, [&](int k) {
    return TEAM == Team::Lanes ? results[k] : each([&](Value value) { return f(before, value); }, results[k]);
  });
}
