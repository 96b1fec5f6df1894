// Scans down columns, in one pass. See pieces.cuh for who owns what. A thread walks a group twice: for its total, and
// then from the state before it for the results.
#include "groups.cuh"
#include "panels.cuh"
#include "piece_trees.cuh"
#include "scan.cuh"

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
  void *out, *x;
  Recurrence recurrence;
  Strips<OPERANDS> strips;
  Cuts cuts;
  PieceTrees<Steps> trees;
  u64 prefetch_distance;  // In blocks. None if it is 0.
};

// Results take x's place if they are as large.
constexpr bool OVERLAYS = sizeof(Out) == sizeof(In);
// A sum adds so many rows by themselves, which keeps chains of rounding short.
constexpr int CHUNK = 8;

// Neither above nor below any sum, so that `within` leaves it alone.
template <class T> T unordered() {
  if constexpr (is_float<T>) return not_a_number<T>();
  else return {};
}

// The memory of the panel that is not chosen is never named, and so takes no room.
template <bool FIRST, class A, class B> auto& choose(A& first, B& second) {
  if constexpr (FIRST) return first;
  else return second;
}

// A thread's column of the panels.
struct Column {
  Panel<In, X_UNIT, X_FLAT, OPERANDS> x;
  Panel<Factor, FACTOR_UNIT, FACTOR_FLAT, OPERANDS> factors;
  Panel<Out, OUT_UNIT, OUT_FLAT, OPERANDS> out;
  u32 number;
  Plain factor;  // Unless it STAGES_FACTORS.

  template <int N> __forceinline__ Pack<Element, N> elements(int row) const {
    return elements_of(pack_of<N>([&](int i) { return x.get(row + i, number); }),
                       pack_of<N>([&](int i) { return STAGES_FACTORS ? Plain(factors.get(row + i, number)) : factor; }));
  }

  // Of a full group.
  __forceinline__ Step total(int row) const {
    constexpr int REST = DEPTH % CHUNK, WHOLE = DEPTH - REST;
    Step total = R::identity();
#pragma unroll 2
    for (int at = 0; at < WHOLE; at += CHUNK) total = R::combine(total, R::step_of(elements<CHUNK>(row + at)));
    if constexpr (REST) total = R::combine(total, R::step_of(elements<REST ? REST : 1>(row + WHOLE)));
    return total;
  }

  // Only a sum needs the group's end and total: see `within`.
  __forceinline__ void scan(int row, int count, Ends<State> ends, Step total) const {
    State state = ends.before;
    Step chunks = R::identity(), local = chunks;
    const auto take = [&](auto size, auto& local) {
      const auto taken = elements<size.value>(row);
      UNROLLED for (int i = 0; i < size.value; i++) {
        const State before = state;
        if constexpr (R::RISES) local = R::next(local, taken[i]), state = within<R>(ends, R::combine(chunks, local), total);
        else state = R::next(state, taken[i]);
        out.set(row + i, number, R::result(EXCLUSIVE ? before : state));
      }
      row += size.value, count -= size.value;
    };
#pragma unroll 1
    while (count >= CHUNK) take(Known<CHUNK>{}, local), chunks = R::combine(chunks, local), local = R::identity();
#pragma unroll 1
    while (count) take(Known<1>{}, local);
  }
};

__forceinline__ Column column_of(const Params& p, Index strip, const Turn& turn) {
  __shared__ PanelMemory<In> x;
  __shared__ PanelMemory<Factor> factors;
  __shared__ PanelMemory<Out> out;
  Column column{{x, p.strips, p.x, X, strip, turn},
                {choose<STAGES_FACTORS>(factors, x), p.strips, p.recurrence.factors, FACTOR % OPERANDS, strip, turn},
                {choose<OVERLAYS>(x, out), p.strips, p.out, OUT, strip, turn},
                threadIdx.x % COLUMNS,
                p.recurrence.factor};
  if constexpr (OVERLAYS) column.out.overlay(column.x);
  if (HAS_FACTORS && !STAGES_FACTORS && p.strips.has(strip, column.number)) {
    const i64 offset = p.strips.offsets(strip, column.number)[FACTOR % OPERANDS];
    column.factor = value_of<Factor>(((const Bits<Factor>*)p.recurrence.factors)[offset]);
  }
  return column;
}

__forceinline__ void scan_turn(const Params& p, Index strip, u32 tile, const Turn& turn, u32 launch) {
  const Column column = column_of(p, strip, turn);
  column.x.fetch();
  if constexpr (STAGES_FACTORS) column.factors.fetch();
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

  if (p.strips.has(strip, column.number)) {
    groups.of_layer(layer, [&](int row, int count, Part part) {
      const State start = p.recurrence.start(p.strips.offsets(strip, column.number), SEGMENTED ? p.cuts.unmirrored(part.segment) : 0);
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
    if (threadIdx.x == 0) p.strips.prefetch<In>(p.x, X, p.cuts.segments.length, ahead);
    if (PREFETCHES_FACTORS && threadIdx.x == WARP)
      p.strips.prefetch<Factor>(p.recurrence.factors, FACTOR % OPERANDS, p.cuts.segments.length, ahead);
  }
  Index tile = ticket.number;
  const Index strip = p.strips.count.divide(tile);
  for_turns(p.cuts, tile, [&](const Turn& turn) { scan_turn(p, strip, tile, turn, ticket.launch); });
}
