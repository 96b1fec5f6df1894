// Reductions of segments, in one pass. See pieces.cuh for who owns what: lines that are rows make strips too, of one
// line unless they are short. Whoever has a segment's last group folds the totals before it, and writes the result.
#include "groups.cuh"
#include "panels.cuh"
#include "piece_trees.cuh"
#include "reductions.cuh"

using R = REDUCTION<Value>;
using State = R::State;

struct States {
  using Step = State;
  using Sum = State;

  static State none() { return R::identity(); }
  static State add(State sum, State step) { return R::combine(sum, step); }
};

struct Params {
  void *out, *x;
  i64 out_stride;
  Strips<2> strips;
  Cuts cuts;
  u64 share;  // Of the segments, for each block to look for empty ones in.
  PieceTrees<States> trees;
  u64 prefetch_distance;  // In blocks. None if it is 0.
};

using XPanel = Panel<In, X_UNIT, X_FLAT, 2>;

// A group is folded so many rows at a time, and a piece so many groups.
constexpr int CHUNK = 8, RUN = 16;

struct Results {
  Bits<Out>* first;
  i64 stride;
  bool exist;

  __forceinline__ void set(Index segment, State total, i64 length) const {
    if (exist) first[segment * stride] = repack<Out>(splat<1>(R::finish(total, length))).get(0);
  }
};

__forceinline__ State fold_group(const XPanel& x, int row, int count, u32 column) {
  const auto fold = [&](int real) {
    const auto values = pack_of<CHUNK>([&](int i) { return i < real ? Value(x.get(row + i, column)) : R::pad(Value{}); });
    return R::lift(values, CHUNK, [](int) { return 0; });
  };
  State total = R::identity();
#pragma unroll 1
  for (; count >= CHUNK; row += CHUNK, count -= CHUNK) total = R::combine(total, fold(CHUNK));
  if (count) total = R::combine(total, fold(count));
  return total;
}

// No piece stands for an empty segment, and any number of them may lie at one row.
__forceinline__ void fill_empty(const Params& p, const Results& results, u32 tile) {
  const Index end = min((tile + 1) * p.share, p.cuts.segments.count);
  constexpr int BATCH = LAYERS > 4 ? 10 : 5;
#pragma unroll 1
  for (Index first = tile * p.share + threadIdx.x / COLUMNS; first < end; first += BATCH * LAYERS) {
    const auto is_empty = pack_of<BATCH>([&](int k) {
      const Index segment = min(first + k * LAYERS, end - 1);
      return *p.cuts.entry(segment) == *p.cuts.entry(segment + 1);
    });
    UNROLLED for (int k = 0; k < BATCH; k++)
      if (is_empty[k] && first + k * LAYERS < end) results.set(first + k * LAYERS, R::identity(), 0);
  }
}

// `loading` runs while the rows are on their way.
template <class Loading>
__forceinline__ void reduce_turn(const Params& p, const Results& results, Index strip, u32 tile, const Turn& turn, u32 launch, Loading loading) {
  __shared__ PanelMemory<In> memory;
  const XPanel x(memory, p.strips, p.x, X, strip, turn);
  x.fetch();
  loading();
  const Groups groups(p.cuts, turn);
  await_panels();

  // Of each layer's last group, if its piece goes on. The last of a run then takes in the rest of it.
  __shared__ State totals[LAYERS][COLUMNS];
  const int layer = threadIdx.x / COLUMNS, column = threadIdx.x % COLUMNS;
  const auto fold_layers = [&](State sum, int from, int to, int step) {
#pragma unroll 4
    for (int own = from; own < to; own += step) sum = R::combine(sum, totals[own][column]);
    return sum;
  };
  const auto is_chained = [&](Part part) { return turn.goes_on || turn.resumes(part); };

  // Only a layer's first group can end a piece of several.
  Part ending{};
  State total = R::identity();
  groups.of_layer(layer, [&](int row, int count, Part part) {
    const State own = fold_group(x, row, count, column);
    if (row + count < min(part.end, turn.rows)) totals[layer][column] = own;
    else if (row == part.start && !is_chained(part)) results.set(part.segment, own, count);
    else ending = part, total = own;
  });
  __syncthreads();
  if constexpr (LAYERS > RUN) {
    if (layer < groups.layers()) {
      const Part part = groups.last_part(layer);
      if ((layer - part.start / DEPTH) % RUN == RUN - 1 && groups.start_in(layer, part) + DEPTH < min(part.end, turn.rows))
        totals[layer][column] = fold_layers(R::identity(), layer + 1 - RUN, layer + 1, 1);
    }
    __syncthreads();
  }

  if (ending.end) {
    const int first = ending.start / DEPTH, rest = layer - (layer - first) % RUN;
    total = R::combine(fold_layers(fold_layers(R::identity(), first + RUN - 1, rest, RUN), rest, layer, 1), total);
    if (turn.goes_on) totals[LAYERS - 1][column] = total;
    if (!is_chained(ending)) results.set(ending.segment, total, ending.end - ending.start);
  }
  if (!turn.piece && !turn.goes_on) return;
  if (turn.goes_on) __syncthreads();
  p.trees.look_back(strip, tile, turn, turn.goes_on ? totals[LAYERS - 1][column] : total, !turn.goes_on, launch);
  if (turn.goes_on) return;
  __syncthreads();
  if (ending.end && turn.resumes(ending))
    results.set(ending.segment, p.trees.through(turn.piece, column, total), i64(turn.piece) * PIECE + ending.end);
}

KERNEL(BLOCK, RESIDENT) {
  const Ticket ticket = p.trees.take_ticket();
  if (p.prefetch_distance && threadIdx.x == 0)
    p.strips.prefetch<In>(p.x, X, p.cuts.segments.length, ticket.number + p.prefetch_distance);
  Index tile = ticket.number;
  const Index strip = p.strips.count.divide(tile);
  const u32 column = threadIdx.x % COLUMNS;
  const Results results{(Bits<Out>*)p.out + p.strips.offsets(strip, column)[OUT], p.out_stride,
                        threadIdx.x < LAYERS * COLUMNS && p.strips.has(strip, column)};
  bool has_filled = false;
  const auto fill_once = [&] {
    if (!has_filled) fill_empty(p, results, tile);
    has_filled = true;
  };
  for_turns(p.cuts, tile, [&](const Turn& turn) { reduce_turn(p, results, strip, tile, turn, ticket.launch, fill_once); });
  fill_once();
}
