// What one thread makes of its own elements of a result.
#pragma once
#include "reductions.cuh"

// An element in the type that it is folded in. The compiler would rather shuffle bools in and out of its few predicates.
template <class To, class From> __forceinline__ To as_folded(From element) {
  To value = element;
  if constexpr (same<From, bool> && same<To, u32>) asm("" : "+r"(value));
  return value;
}

// It takes batch after batch, with so many values `before` each. Of a batch, the `count` that it `has` are real, as its
// first is. One that has `overflowed` must `restart`, and be given them all again.
template <class R> struct Tally {
  static constexpr bool MAY_OVERFLOW = false;
  typename R::State total = R::identity();

  template <class T, int N, class Has, class IndexOf>
  __forceinline__ void add(Pack<T, N> values, Index, int count, Has has, IndexOf index_of) {
    if (count < N) {
      const T pad = R::pad(values[0]);
      values = pack_of<N>([&](int i) { return has(i) ? values[i] : pad; });
    }
    total = R::combine(total, R::lift(values, count, index_of));
  }

  bool overflowed() const { return false; }
  void restart() {}
  typename R::State state(Index) const { return total; }
};

// Sums of the gaps to a pivot, and of their squares. The pivot starts as the mean of an eighth of the first batch, and
// moves to the mean after each. So the move cancels at most seven eighths of what a batch has added.
template <> struct Tally<VarOf<f32>> {
  static constexpr bool MAY_OVERFLOW = true;
  static constexpr f32 SHRINK = 0x1p-70;
  f32 scale = 1, pivot = 0, sum = 0;
  f64 squares = 0;

  template <int N, class Has, class IndexOf>
  __forceinline__ void add(const Pack<f32, N>& values, Index before, int count, Has has, IndexOf) {
    constexpr int SAMPLE = N > 16 ? 4 : N > 8 ? 2 : 1, CHAINS = (N + 3) / 4;
    if (before == 0) pivot = tree(Sum{}, pack_of<SAMPLE>([&](int i) { return (has(i) ? values[i] : values[0]) * (scale / SAMPLE); }));
    auto gaps = each([&](f32 value) { return fma(value, scale, -pivot); }, values);
    if (count < N) gaps = pack_of<N>([&](int i) { return has(i) ? gaps[i] : 0; });
    auto chains = pack_of<CHAINS>([&](int i) { return gaps[i] * gaps[i]; });
    UNROLLED for (int i = CHAINS; i < N; i++) chains[i % CHAINS] = fma(gaps[i], gaps[i], chains[i % CHAINS]);

    const f32 taken = before + count, all = sum + tree(Sum{}, gaps);
    const f32 mean = fma(all, fast_reciprocal(taken), pivot), move = mean - pivot;
    pivot = mean, sum = fma(-taken, move, all);
    squares += fma(-move, all + sum, tree(Sum{}, chains));
  }

  // Or it has met a value that is not finite.
  bool overflowed() const { return scale == 1 && !isfinite(squares); }

  void restart() {
    *this = {isfinite(squares) && scale == 1 ? 1 : SHRINK};
    // Or the compiler would keep the values in registers for it.
    asm volatile("" ::: "memory");
  }

  VarOf<f32>::State state(Index count) const {
    const f32 rest = sum * fast_reciprocal(f32(max(count, Index(1))));
    const f64 unit = scale == 1 ? 1 : 1 / f64(SHRINK);
    return {f64(count), (f64(pivot) + f64(rest)) * unit, fabs(squares - f64(sum * rest)) * unit * unit};
  }
};

// The result of a few values that are all there is, on its way to the dtype `To`.
template <class To, class R, class T, int N> __forceinline__ auto reduce_few(R, const Pack<T, N>& values, f64 divisor) {
  return R::finish(R::lift(values, N, [](int i) { return i; }), divisor);
}

template <int N> __noinline__ f64 rescued_variance(Pack<f32, N> values, f64 divisor) {
  return VarOf<f32>::finish(VarOf<f32>::lift(values, N, 0), divisor);
}

// Conversions to f64 and back would take longer than the rest.
template <class To, int N> __forceinline__ Compute<To> reduce_few(VarOf<f32>, const Pack<f32, N>& values, f64 divisor) {
  const auto gaps = pack_of<N>([&](int i) { return i ? values[i] - values[0] : 0; });
  const f32 mean = tree(Sum{}, gaps) * (1.0f / N);
  f32 squares = values[0] * 0;
  UNROLLED for (int i = 0; i < N; i++) squares = fma(gaps[i] - mean, gaps[i] - mean, squares);
  const f32 inverse = fast_reciprocal(f32(divisor)), rough = squares * inverse, variance = fma(fma(-rough, f32(divisor), squares), inverse, rough);
  return isfinite(variance) ? Compute<To>(variance) : Compute<To>(rescued_variance(values, divisor));
}
