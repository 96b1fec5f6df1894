// Reductions along rows, in one pass. The elements of a result are one or more lines, whose vectors are numbered in
// order and dealt out as rows.cuh describes, except that a warp takes `rounds` runs in a row.
#include "program.cuh"
#include "tallies.cuh"
#include "tiles.cuh"

struct Params {
  Arguments arguments;
  Rows<OPERANDS> rows;  // As long as the lines are when each is rounded up to whole vectors.
  Vectors<REDUCED_RANK, OPERANDS> reduced;
  u64 rounds;
  f64 divisor;
  MergeTrees trees;
};

using R = REDUCTION<Value>;
using State = R::State;

template <class Any> __forceinline__ auto load_vectors(const Any& line, Span span) {
  if constexpr (LOADS_TILES<Any>) return load_tile<true>(line, span);
  else return pack_of<DEPTH>([&](int k) { return line.raw(vector_at(k), span.after(vector_at(k))); });
}

// Loads the run that starts at vector `first`, and counts the elements in each of this lane's vectors.
__forceinline__ Pack<Inputs, DEPTH> load_run(const Params& p, const Run<OPERANDS>& run, Index first, Pack<int, DEPTH>& counts) {
  const i64* steps = p.reduced.steps;
  if constexpr (REDUCED_RANK == 1) {
    const i64 start = i64(first) * VECTOR;
    const Span span{0, min(Span::of(start, p.reduced.length).to, run.count ? RUN : 0)};
    // A row within a warp can lack only its last vectors. Lanes with no row make nothing of what they fold.
    counts = pack_of<DEPTH>([&](int k) { return TEAM == Team::Lanes && k < DEPTH - 1 ? VECTOR : min(max(span.to - vector_at(k), 0), VECTOR); });
#define LOAD(operand, ...)    \
  const auto input##operand = \
      load_vectors(INPUT_LINE(p.arguments, run.offsets[operand] + start * steps[operand], steps[operand], operand, __VA_ARGS__), span);
#define PICK(operand, ...) input##operand[k],
    EACH_INPUT(LOAD)
    return pack_of<DEPTH>([&](int k) { return Inputs{EACH_INPUT(PICK)}; });
  } else if constexpr (LONG_LINES) {
    // No line is shorter than a run, so each of a lane's vectors shares its line with the first or the last. Locating
    // only those lets the loads start far sooner. Both are told as if the lane's first vector were on their line.
    constexpr int APART = LANES * VECTOR;
    struct Part {
      Offsets offsets;
      int left;
    };
    const auto part = [&](int k) {
      const auto vector = p.reduced[first + vector_at(k) / VECTOR];
      const i64 at = vector.at - k * APART;
      return Part{pack_of<OPERANDS>([&](int i) { return run.offsets[i] + vector.offsets[i] + at * steps[i]; }),
                  vector.length && run.count ? Span::of(at, vector.length).to : 0};
    };
    const Part front = part(0), back = part(DEPTH - 1);
    return pack_of<DEPTH>([&](int k) {
      const bool in_front = k * APART < front.left;
      counts[k] = min(max((in_front ? front.left : back.left) - k * APART, 0), VECTOR);
      const auto offsets = each([&](i64 a, i64 b) { return in_front ? a : b; }, front.offsets, back.offsets);
      return p.arguments.load(offsets, steps, k * APART, {0, counts[k]});
    });
  } else {
    return pack_of<DEPTH>([&](int k) {
      const auto vector = p.reduced[first + vector_at(k) / VECTOR];
      counts[k] = min(Span::of(vector.at, vector.length).to, run.count ? VECTOR : 0);
      return p.arguments.load(run.offsets + vector.offsets, steps, vector.at, {0, counts[k]});
    });
  }
}

// Adds the vectors of a run from the Kth on, in batches of up to 24 values, and counts those in `taken`.
template <int K = 0>
__forceinline__ void add_run(const Params& p, const Pack<Inputs, DEPTH>& tile, const Pack<int, DEPTH>& counts, Index first, Tally<R>& tally, u32& taken) {
  constexpr int BATCH = (DEPTH - K) * VECTOR <= 24 ? DEPTH - K : 16 / VECTOR;
  const int count = tree(Sum{}, pack_of<BATCH>([&](int j) { return counts[K + j]; }));
  if (count == 0) return;
  const auto vectors = pack_of<BATCH>([&](int j) { return p.arguments.evaluate(tile[K + j]); });
  const auto values = pack_of<BATCH * VECTOR>([&](int i) { return as_folded<Value>(vectors[i / VECTOR][i % VECTOR]); });
  const auto has = [&](int i) { return i % VECTOR < counts[K + i / VECTOR]; };
  tally.add(values, taken, count, has, [&](u32 i) { return first * VECTOR + vector_at(K) + (i / VECTOR * LANES * VECTOR + i % VECTOR); });
  taken += count;
  if constexpr (K + BATCH < DEPTH) add_run<K + BATCH>(p, tile, counts, first, tally, taken);
}

__forceinline__ State fold_share(const Params& p, const Run<OPERANDS>& run) {
  for (Tally<R> tally;; tally.restart()) {
    u32 taken = 0;
    // Lanes with no row still make one round, since their warp may shuffle.
#pragma unroll 1
    for (int done = 0; TEAM == Team::Lanes ? done == 0 : done < run.count; done += RUN) {
      const Index first = Index(u64(run.start) / VECTOR) + u32(done) / VECTOR;
      Pack<int, DEPTH> counts;
      const auto tile = load_run(p, run, first, counts);
      add_run(p, tile, counts, first, tally, taken);
    }
    if (!tally.MAY_OVERFLOW || !__any_sync(ALL_LANES, tally.overflowed())) return tally.state(taken);
  }
}

// An index has counted the elements that round each line up to whole vectors.
template <class T> T without_padding(const Params& p, T result) {
  if constexpr (GIVES_INDEX && REDUCED_RANK > 1 && same<T, u64>) {
    const u64 rounded_length = p.reduced.space.axes[REDUCED_RANK - 1].extent.value * VECTOR;
    result -= result / rounded_length * (rounded_length - p.reduced.length);
  }
  return result;
}

template <class Any> __forceinline__ Any across_run(Any state) { return across_lanes<LANES>(R{}, state); }
// This one tree is short enough to need no compensation.
inline Compensated across_run(Compensated sum) { return warp_reduce<LANES>(Sum{}, f64(sum)); }

// With a fourth block, f64 would spill.
KERNEL(THREADS, same<Value, f64> ? 3 : 4) {
  const auto run = p.rows.run(blockIdx.x, p.rounds * RUN);
  const auto merge_warp = [](State state) { return across_lanes<LANES>(R{}, state); };

  State state = across_run(fold_share(p, run));
  if (TEAM == Team::Grid || (TEAM == Team::Block && blockDim.x > WARP)) {
    state = gather_warps(state, R::identity());
    if (threadIdx.x >= WARP) return;
    state = across_lanes<THREADS / WARP>(R{}, state);
  }
  if constexpr (TEAM == Team::Grid) {
    static_assert(sizeof(state) <= STATE_BYTES);
    if (!p.trees.merge(run.row, run.slice, p.rows.slices.value, state, R::identity(), merge_warp)) return;
  }
  if (threadIdx.x % LANES || run.count == 0) return;

  const auto result = without_padding(p, R::finish(state, p.divisor));
  Line<Out, Access::Aligned, 1>(p.arguments.origins[OUT], run.offsets[OUT], 1).store(0, {0, 1}, splat<1>(result));
}
