// A reduction is an identity, a lift, a combine and a finish.
//
// `lift` takes a batch of values at once, of which the first is real and those that are not are `pad(first)`.
// It gets the number of real ones, and a function from a place in the batch to an index.
#pragma once
#include "folds.cuh"
#include "space.cuh"
#include "warp.cuh"

template <class Fold, class T> struct Folding {
  using State = Carry<Fold, T>;
  static State identity() { return Fold::template identity<State>(); }
  static T pad(T) { return Fold::template identity<T>(); }

  template <int N, class IndexOf> static __forceinline__ State lift(const Pack<T, N>& values, int, IndexOf) {
    const auto folded = tree(Fold{}, as<Partial<Fold, T>>(values));
    if constexpr (same<Fold, Sum> && same<T, f32>) {
      if (!isfinite(folded)) return tree(Fold{}, as<State>(values));  // Perhaps only f32 overflowed.
    }
    return folded;
  }
  static State combine(State a, State b) { return Fold{}(a, b); }
  static State finish(State state, f64) { return state; }
};

template <class T> using SumOf = Folding<Sum, T>;
template <class T> using ProdOf = Folding<Prod, T>;
template <class T> using MinOf = Folding<Min, T>;
template <class T> using MaxOf = Folding<Max, T>;

template <class T> struct MeanOf : SumOf<T> {
  // An empty segment has the NaN with which the host fills the mean of an empty axis.
  static f64 finish(f64 sum, f64 divisor) { return divisor == 0 ? __hiloint2double(0x7ff80000, 0) : sum / divisor; }
};

// Each batch is centred on its first value, and batches join by Chan's rule, so no large mean cancels.
template <class T> struct VarOf {
  struct State {
    f64 count, pivot, mean, squares;  // The mean is relative to the pivot.
  };
  static State identity() { return {}; }
  static T pad(T first) { return first; }

  template <int N, class IndexOf> static __forceinline__ State lift(const Pack<T, N>& values, int count, IndexOf) {
    f64 sum = 0, squares = 0;
    UNROLLED for (int i = 0; i < N; i++) {
      const f64 deviation = f64(values[i]) - values[0];
      sum += deviation, squares = fma(deviation, deviation, squares);
    }
    const f64 mean = sum / count;
    return {f64(count), values[0], mean, op::Maximum(fma(-sum, mean, squares), 0.0)};
  }
  static State combine(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const f64 count = a.count + b.count, gap = (b.pivot - a.pivot) + (b.mean - a.mean), move = gap * (b.count / count);
    return {count, a.pivot, a.mean + move, fma(gap * a.count, move, a.squares + b.squares)};
  }
  static f64 finish(State state, f64 divisor) { return state.squares / divisor; }
};

// The largest value but for NaN, made finite so that it can be subtracted from an infinite one.
template <class T, int N> __forceinline__ T finite_top(const Pack<T, N>& values) {
  return fmin(fmax(tree([](T a, T b) { return fmax(a, b); }, values), -LARGEST<T>), LARGEST<T>);
}

struct NoGain {
  static int value() { return 1; }
};

// The Gain multiplies each value's gap to the top.
template <class T, class Gain = NoGain> struct LogSumExpOf {
  struct State {
    T top;
    f64 sum;  // Of exp(x - top).
  };
  static State identity() { return {-LARGEST<T>, 0}; }
  static T pad(T) { return lowest<T>(); }
  static T share_of(T x, T top) { return fast_exp2((x - top) * (Gain::value() * LOG2_E<T>)); }

  template <int N, class IndexOf> static __forceinline__ State lift(const Pack<T, N>& values, int, IndexOf) {
    const T top = finite_top(values);
    return {top, tree(Sum{}, each([&](T x) { return share_of(x, top); }, values))};
  }
  static State combine(State a, State b) {
    const State high = a.top < b.top ? b : a, low = a.top < b.top ? a : b;
    return {high.top, fma(low.sum, f64(share_of(low.top, high.top)), high.sum)};
  }
  static T finish(State state, f64) { return state.top + log(T(state.sum)); }
};

// The first NaN wins, and then the first of the extreme values. If that must be FINITE and is not, the index is all ones.
template <class Fold, class T, bool FINITE = false> struct Locating {
  struct State {
    T value;
    Index index;
  };
  static State identity() { return {Fold::template identity<T>(), highest<Index>()}; }
  static T pad(T first) { return first; }

  template <int N, class IndexOf> static __forceinline__ State lift(const Pack<T, N>& values, int, IndexOf index_of) {
    const T best = tree(Fold{}, values);
    int place = N - 1;
    if (best == best) {
      UNROLLED for (int i = N - 2; i >= 0; i--) place = values[i] == best ? i : place;
    } else {
      UNROLLED for (int i = N - 2; i >= 0; i--) place = values[i] != values[i] ? i : place;
    }
    return {best, Index(index_of(place))};
  }
  static State combine(State a, State b) {
    const T best = Fold{}(a.value, b.value);
    const bool a_holds = a.value == best || a.value != a.value, b_holds = b.value == best || b.value != b.value;
    return {best, a_holds && (!b_holds || a.index < b.index) ? a.index : b.index};
  }
  static u64 finish(State state, f64) {
    if constexpr (FINITE) return isfinite(state.value) ? u64(state.index) : ~0ull;
    else return state.index;
  }
};

// Combines the states of each W lanes, into all of them.
template <int W, class R> __forceinline__ typename R::State across_lanes(R, typename R::State state) {
  return warp_reduce<W>(R::combine, state);
}

// First the value, and then the least index among the lanes that hold it, which takes a quarter of the instructions.
template <int W, class Fold, class T, bool FINITE>
__forceinline__ auto across_lanes(Locating<Fold, T, FINITE>, typename Locating<Fold, T, FINITE>::State state) -> decltype(state) {
  const T best = warp_reduce<W>(Fold{}, state.value);
  const bool holds = state.value == best || state.value != state.value;
  return {best, warp_reduce<W>(Min{}, holds ? state.index : highest<Index>())};
}

template <class T> using ArgMinOf = Locating<Min, T>;
template <class T> using ArgMaxOf = Locating<Max, T>;
template <class T> using GreedyOf = Locating<Max, T, true>;
