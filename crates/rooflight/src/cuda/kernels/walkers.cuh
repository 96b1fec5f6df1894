// A thread's walk down one column of a scan's operands, which lie in shared memory.
#pragma once
#include "scan.cuh"

// A sum adds so many rows by themselves, which keeps chains of rounding short.
constexpr int CHUNK = 8;

// Neither above nor below any sum, so that `within` leaves it alone.
template <class T> T unordered() {
  if constexpr (is_float<T>) return not_a_number<T>();
  else return {};
}

// Each operand has `get(row, number)` or `set(row, number, value)`.
template <class Terms, class Factors, class Results> struct Walker {
  Terms x;
  Factors factors;
  Results out;
  u32 number;
  Plain factor;  // Unless it STAGES_FACTORS.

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
