// Scans down columns, in one pass. See pieces.cuh for who owns what. A thread walks a group twice: for its total, and
// then from the state before it for the results.
#include "groups.cuh"
#include "piece_trees.cuh"
#include "scan_panels.cuh"

// Folds any number of steps without drifting. A linear step is wide already.
struct Steps {
  using Step = ::Step;
  using Sum = Either<LINEAR, Step, R::Carry>;

  static Sum none() { return R::identity(); }
  template <class S> static S add(S sum, Step step) {
    if constexpr (LINEAR) return R::combine(sum, step);
    else return R::advance(sum, step);
  }
};

struct Params {
  ColumnScan scan;
  Cuts cuts;
  PieceTrees<Steps> trees;
  u64 prefetch_distance;  // In blocks. None if it is 0.
};

__forceinline__ void scan_turn(const Params& p, Index strip, u32 tile, const Turn& turn, u32 launch) {
  const Column column = p.scan.column(strip, turn, p.scan.factor(strip));
  column.fetch();
  const Groups groups(p.cuts, turn);
  await_panels();

  // Of each layer's last group, if its segment goes on. Then the same from the start of its piece.
  __shared__ Step steps[LAYERS][COLUMNS];
  const int layer = threadIdx.x / COLUMNS;
  Step total = R::identity();
  if (layer < groups.layers()) {
    const Part part = groups.last_part(layer);
    if (const int row = groups.start_in(layer, part); row + DEPTH < part.end) total = column.total(row);
    steps[layer][column.number] = total;
  }
  __syncthreads();

  Steps::Sum sum = Steps::none();
  if (layer == 0) {
#pragma unroll(LINEAR ? 1 : 4)
    for (int own = 0; own < groups.layers(); own++) {
      if (SEGMENTED && groups.last_part(own).start >= own * DEPTH) sum = Steps::none();
      steps[own][column.number] = sum = Steps::add(sum, steps[own][column.number]);
    }
  }
  p.trees.look_back(strip, tile, turn, sum, true, launch);
  __syncthreads();

  if (p.scan.strips.has(strip, column.number)) {
    groups.of_layer(layer, [&](int row, int count, Part part) {
      const State start = p.scan.recurrence.start(p.scan.strips.offsets(strip, column.number), SEGMENTED ? p.cuts.unmirrored(part.segment) : 0);
      const u32 piece = turn.resumes(part) ? turn.piece : 0;
      const auto after = [&](Step step) { return R::after(start, p.trees.through(piece, column.number, step)); };
      Ends<State> ends{start, unordered<State>()};
      if (row > part.start || piece) ends.before = after(row > part.start ? steps[layer - 1][column.number] : R::identity());
      const bool is_followed = R::RISES && row + DEPTH < part.end;
      if (is_followed) ends.after = after(steps[layer][column.number]);
      column.scan(row, count, ends, is_followed ? total : unordered<Step>());
    });
  }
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
  for_turns(p.cuts, tile, [&](const Turn& turn) { scan_turn(p, strip, tile, turn, ticket.launch); });
}
