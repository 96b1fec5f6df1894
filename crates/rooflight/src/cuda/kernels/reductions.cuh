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

// Each batch is centred by itself, and batches join by Chan's rule, so no large mean cancels.
template <class T> struct VarOf {
  struct Narrow {
    f64 count, mean, squares;
  };
  struct Pivoted : Narrow {
    f64 pivot;  // The mean is relative to it, since an f64 has no digits to spare.
  };
  static constexpr bool PIVOTS = same<T, f64>;
  using State = Either<PIVOTS, Pivoted, Narrow>;
  static State identity() { return {}; }
  static T pad(T first) { return first; }

  template <int N, class IndexOf> static __forceinline__ State lift(const Pack<T, N>& values, int count, IndexOf) {
    if constexpr (PIVOTS) {
      f64 sum = values[0] - values[0], squares = sum;
      UNROLLED for (int i = 1; i < N; i++) sum += values[i] - values[0], squares = fma(values[i] - values[0], values[i] - values[0], squares);
      const f64 mean = sum * reciprocal_of(count);
      return {{f64(count), mean, op::Maximum(fma(-sum, mean, squares), 0.0)}, values[0]};
    } else {
      // Gaps to the first value are counted in a unit in which their sum cannot overflow.
      constexpr T UNIT = 64, SHRINK = 0x1p-70;
      static_assert(2 * N <= UNIT);
      const T first = values[0] / UNIT;
      const auto gaps = each([&](T value) { return fma(value, 1 / UNIT, -first); }, values);
      const T mean = tree(Sum{}, gaps) * fast_reciprocal(T(count));
      const auto squares_in = [&](T unit) {
        // The first chain starts by taking out what the pads will add.
        const T centre = mean * unit;
        Pack<T, (N + 5) / 6> chains{count < N ? T(count - N) * centre * centre : 0};
        UNROLLED for (int i = 0; i < N; i++) chains[i / 6] = fma(fma(gaps[i], unit, -centre), fma(gaps[i], unit, -centre), chains[i / 6]);
        return fabs(tree(Sum{}, chains));
      };
      const T plain = squares_in(UNIT);
      f64 squares = plain;
      if (!isfinite(plain)) squares = f64(squares_in(UNIT * SHRINK)) / SHRINK / SHRINK;  // Perhaps only f32 overflowed.
      return {f64(count), fma(f64(mean), f64(UNIT), f64(values[0])), squares};
    }
  }
  static State combine(State a, State b) {
    const f64 count = a.count + b.count, weight = b.count * reciprocal_of(fmax(count, 1.0));
    f64 gap = b.mean - a.mean;
    if constexpr (PIVOTS) {
      if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
      gap += b.pivot - a.pivot;
    }
    a.squares = fma(gap * (a.count * weight), gap, a.squares + b.squares);
    a.mean = a.count == 0 ? b.mean : fma(gap, weight, a.mean), a.count = count;
    return a;
  }
  // The reciprocal is the same for all of a thread's results.
  static f64 finish(State state, f64 divisor) { return state.squares * (1 / divisor); }
};

// Tells the compiler that states of as many elements each have one count, to be held and inverted once.
template <class R, class States> void share_counts(R, States&) {}
template <class T, int N> __forceinline__ void share_counts(VarOf<T>, Pack<typename VarOf<T>::State, N>& states) {
  UNROLLED for (int i = 1; i < N; i++) states[i].count = states[0].count;
}

// The largest value but for NaN, made finite so that it can be subtracted from an infinite one.
template <class T, int N> __forceinline__ T finite_top(const Pack<T, N>& values) {
  return fmin(fmax(tree([](T a, T b) { return fmax(a, b); }, values), -LARGEST<T>), LARGEST<T>);
}

template <class T> struct LogSumExpOf {
  struct State {
    T top;
    f64 sum;  // Of exp(x - top).
  };
  static State identity() { return {-LARGEST<T>, 0}; }
  static T pad(T) { return lowest<T>(); }
  static T share_of(T x, T top) { return fast_exp2((x - top) * LOG2_E<T>); }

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

// Combines the states of each W lanes, into all of them. If any has elements, the first has.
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

// First the top, so that each lane takes one exponential.
template <int W, class T>
__forceinline__ auto across_lanes(LogSumExpOf<T> r, typename LogSumExpOf<T>::State state) -> decltype(state) {
  if constexpr (W == 1) return state;
  const T top = warp_reduce<W>([](T a, T b) { return fmax(a, b); }, state.top);
  return {top, warp_reduce<W>(Sum{}, state.sum * f64(r.share_of(state.top, top)))};
}

// First the mean, as a gap from the first lane's, and then the squares about it. That takes one division.
template <int W, class T> __forceinline__ auto across_lanes(VarOf<T> r, typename VarOf<T>::State state) -> decltype(state) {
  if constexpr (W == 1) return state;
  auto all = state;
  all.mean = from_lane<W>(state.mean, 0);
  f64 gap = state.mean - all.mean;
  if constexpr (r.PIVOTS) all.pivot = from_lane<W>(state.pivot, 0), gap += state.pivot - all.pivot;
  const f64 own = state.count == 0 ? 0 : state.count * gap, sum = warp_reduce<W>(Sum{}, own);
  all.count = warp_reduce<W>(Sum{}, state.count);
  const f64 move = sum * reciprocal_of(fmax(all.count, 1.0));
  gap = state.count == 0 ? 0 : gap - move;
  all.mean += move, all.squares = warp_reduce<W>(Sum{}, fma(state.count * gap, gap, state.squares));
  return all;
}

template <class T> using ArgMinOf = Locating<Min, T>;
template <class T> using ArgMaxOf = Locating<Max, T>;
template <class T> using GreedyOf = Locating<Max, T, true>;
