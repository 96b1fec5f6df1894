// A scan's operands as panels, and a thread's walk down one column of them.
#pragma once
#include "panels.cuh"
#include "scan.cuh"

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

  __forceinline__ void fetch() const {
    x.fetch();
    if constexpr (STAGES_FACTORS) factors.fetch();
  }

  template <int N> __forceinline__ Pack<Element, N> elements(int row) const {
    return elements_of(pack_of<N>([&](int i) { return x.get(row + i, number); }),
                       pack_of<N>([&](int i) { return STAGES_FACTORS ? Plain(factors.get(row + i, number)) : factor; }));
  }

  // Of a full group.
  template <class F = R> __forceinline__ Step total(int row) const {
    constexpr int REST = DEPTH % CHUNK, WHOLE = DEPTH - REST;
    typename F::Step total = F::identity();
    const auto take = [&](const auto& chunk) {
      if constexpr (F::ESCAPES) total = total.template then<false>(F::hasty_step_of(chunk));
      else total = F::combine(total, F::step_of(chunk));
    };
#pragma unroll 2
    for (int at = 0; at < WHOLE; at += CHUNK) take(elements<CHUNK>(row + at));
    if constexpr (REST) take(elements<REST ? REST : 1>(row + WHOLE));
    if constexpr (F::ESCAPES) {
      if (total.is_finite()) return total;
      total = F::identity();
#pragma unroll 1
      for (int at = 0; at < DEPTH; at++) total = F::extended(total, elements<1>(row + at)[0]);
    }
    return total;
  }

  // It reads N rows at a time, and gives the last state. Only a sum needs the group's end and total: see `within`.
  template <int N = CHUNK> __forceinline__ State scan(int row, int count, Ends<State> ends, Step total) const {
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
    while (count >= N) take(Known<N>{}, local), chunks = R::combine(chunks, local), local = R::identity();
#pragma unroll 1
    while (count) take(Known<1>{}, local);
    return state;
  }
};

struct ColumnScan {
  void *out, *x;
  Recurrence recurrence;
  Strips<OPERANDS> strips;

  static constexpr int FACTORS = FACTOR % OPERANDS;

  // That of all the thread's column, unless it STAGES_FACTORS.
  __forceinline__ Plain factor(Index strip) const {
    const u32 number = threadIdx.x % COLUMNS;
    if (!HAS_FACTORS || STAGES_FACTORS || !strips.has(strip, number)) return recurrence.factor;
    return value_of<Factor>(((const Bits<Factor>*)recurrence.factors)[strips.offsets(strip, number)[FACTORS]]);
  }

  // In one of so many SETS of panels.
  template <int SETS = 1> __forceinline__ Column column(Index strip, const Turn& turn, Plain factor, int set = 0) const {
    __shared__ PanelMemory<In> terms[SETS];
    __shared__ PanelMemory<Factor> factors[SETS];
    __shared__ PanelMemory<Out> results[SETS];
    Column column{{terms[set], strips, x, X, strip, turn},
                  {choose<STAGES_FACTORS>(factors, terms)[set], strips, recurrence.factors, FACTORS, strip, turn},
                  {choose<OVERLAYS>(terms, results)[set], strips, out, OUT, strip, turn},
                  threadIdx.x % COLUMNS,
                  factor};
    if constexpr (OVERLAYS) column.out.overlay(column.x);
    return column;
  }
};
