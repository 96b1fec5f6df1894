// Scans down columns, in one pass. A thread owns DEPTH neighbouring rows of a vector of columns.
// With ACROSS = THREADS it walks its columns alone. Otherwise a block is a tile of ACROSS vectors by LAYERS * DEPTH
// rows, and each column of the tile looks back by itself: see lookback.cuh.
#include "folds.cuh"
#include "lookback.cuh"
#include "memory.cuh"
#include "space.cuh"

struct Params {
  void *out, *x;
  Vectors<RANK, 2> across;
  i64 height, down[2];
  Divisor strips;
  u64 tiles;  // In each strip.
  Chains chains;
  u64 nodes;  // In each column's tree.
  struct {
    u64 first, end, share;  // Addresses, and the bytes for each warp.
  } prefetch;
};

using Value = Partial<FOLD, Plain>;
using Wide = Carry<FOLD, Plain>;
using Row = Pack<Value, VECTOR>;
constexpr int LAYERS = THREADS / ACROSS, COLUMNS = ACROSS * VECTOR;

// Keeps memory busy while blocks wait for their prefixes: each warp brings its share of a later stretch into L2.
inline void prefetch(const Params& p, u32 block) {
  const u64 first = p.prefetch.first + (u64(block) * (THREADS / WARP) + threadIdx.x / WARP) * p.prefetch.share;
  if (threadIdx.x % WARP == 0 && first + p.prefetch.share < p.prefetch.end) prefetch_units(first, first + p.prefetch.share);
}

// Scans DEPTH rows from `first` on. `loading` runs while they are on their way, and `before(totals)` must give the fold
// of all the rows above them.
template <class Loading, class Before>
__forceinline__ void scan_rows(const Params& p, Index number, i64 first, Loading loading, Before before) {
  const FOLD f;
  const Row identity = splat<VECTOR>(FOLD::identity<Value>());
  const auto vector = p.across[number];
  const Span columns = Span::of(vector.at, vector.length), rows = Span::of(first, p.height);
  const auto span = [&](int k) { return Span{0, k < rows.to ? columns.to : 0}; };
  const auto offset = [&](int operand, int k) { return vector.offsets[operand] + (first + k) * p.down[operand]; };

  const auto tile = pack_of<DEPTH>([&](int k) {
    return Line<In, X_ACCESS, VECTOR>(p.x, offset(X, k), p.across.steps[X]).raw(vector.at, span(k));
  });
  loading();
  // What lies past the last row or column reaches no real result, so it needs no padding.
  Pack<Row, DEPTH> results;
  Row totals = identity;
  UNROLLED for (int k = 0; k < DEPTH; k++) {
    const Row through = each(f, totals, as<Value>(unpack(tile[k])));
    results[k] = EXCLUSIVE ? totals : through, totals = through;
  }
  const Row above = before(totals);
  UNROLLED for (int k = 0; k < DEPTH; k++)
    Line<Out, OUT_ACCESS, VECTOR>(p.out, offset(OUT, k), p.across.steps[OUT]).store(vector.at, span(k), each(f, above, results[k]));
}

// The fold of the tiles above, where only RADIX lanes look back for each of a tile's COLUMNS: too few for prefixes to keep ahead of.
// Tiles are the leaves of a tree, the last under a node posts that node's total, and a tile folds its elder
// siblings at each level.
template <class Fold, class T>
__forceinline__ T through_tree(const Params& p, Fold f, u32 chain, int column, u32 tile, u32 tiles, T total, u32 launch) {
  const u32 lane = threadIdx.x % RADIX;
  Slot<T>* const tree = (Slot<T>*)p.chains.slots + chain * p.nodes * COLUMNS + column;
  if (lane == 0) tree[u64(tile) * COLUMNS].post(total, launch);

  u32 own[HEIGHT], rank[HEIGHT];
  Slot<T> seen[HEIGHT];
  const auto sibling = [&](int level) { return tree + u64(own[level] - rank[level] + lane) * COLUMNS; };
  u32 start = 0;
  UNROLLED for (int level = 0; level < HEIGHT; level++) {
    own[level] = start + tile, rank[level] = tile % RADIX;
    if (lane < rank[level]) seen[level] = sibling(level)->peek();
    start += tiles, tile /= RADIX, tiles = (tiles + RADIX - 1) / RADIX;
  }

  T before = Fold::template identity<T>();
  bool youngest = true;
  UNROLLED for (int level = 0; level < HEIGHT; level++) {
    if (level && youngest && lane == 0) tree[u64(own[level]) * COLUMNS].post(f(before, total), launch);
    const T elder = lane < rank[level] ? sibling(level)->wait(seen[level], launch) : Fold::template identity<T>();
    before = f(warp_reduce<RADIX>(f, elder), before);
    youngest &= rank[level] == RADIX - 1;
  }
  return before;
}

// From each thread's totals to the fold of all that is above it. RADIX lanes take over each column.
__forceinline__ Row above_layer(const Params& p, Row totals, u32 strip, u32 tile, u32 launch) {
  constexpr int PER_LANE = LAYERS / RADIX;
  const FOLD f;
  __shared__ Value layers[LAYERS][COLUMNS + 1];
  Value* const own = &layers[threadIdx.x / ACROSS][threadIdx.x % ACROSS * VECTOR];
  UNROLLED for (int i = 0; i < VECTOR; i++) own[i] = totals[i];
  __syncthreads();

  const int column = threadIdx.x / RADIX, first = threadIdx.x % RADIX * PER_LANE;
  if (column < COLUMNS) {
    const auto held = pack_of<PER_LANE>([&](int i) { return layers[first + i][column]; });
    const auto lanes = scan_lanes<RADIX>(f, tree(f, as<Wide>(held)));
    Wide above = f(through_tree(p, f, strip, column, tile, p.tiles, lanes.total, launch), lanes.before);
    UNROLLED for (int i = 0; i < PER_LANE; i++) layers[first + i][column] = above, above = f(above, Wide(held[i]));
  }
  __syncthreads();
  return pack_of<VECTOR>([&](int i) { return own[i]; });
}

KERNEL(THREADS, RESIDENT) {
  if constexpr (LAYERS == 1) {
    auto carried = splat<VECTOR>(FOLD::identity<Wide>());
#pragma unroll 1
    for (i64 first = 0; first < p.height; first += DEPTH) {
      scan_rows(p, Index(blockIdx.x) * THREADS + threadIdx.x, first, [] {}, [&](Row totals) {
        const Row above = as<Value>(carried);
        carried = each(FOLD{}, carried, as<Wide>(totals));
        return above;
      });
    }
  } else {
    const Ticket ticket = p.chains.take_ticket();
    Index tile = ticket.number;
    const u32 strip = p.strips.divide(tile);
    const i64 first = (i64(tile) * LAYERS + threadIdx.x / ACROSS) * DEPTH;
    scan_rows(p, Index(strip) * ACROSS + threadIdx.x % ACROSS, first, [&] { prefetch(p, ticket.number); },
              [&](Row totals) { return above_layer(p, totals, strip, tile, ticket.launch); });
  }
}
