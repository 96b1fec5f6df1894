// The ordered folds that scans run. Nothing may assume that one commutes. Each has four types:
//
//   Element  what it reads at one position
//   Step     what a stretch of elements does, whatever came before it
//   State    what runs from one element to the next
//   Carry    a state that can take any number of steps without drifting
//
// The identity and a neutral element change no bit of a result, so padding does not show.
#pragma once
#include "folds.cuh"

// The states at either end of a stretch.
template <class State> struct Ends {
  State before, after;
};

template <class Fold, class T> struct RunningFold {
  using Element = T;
  using Step = Partial<Fold, T>;
  using State = Step;
  using Carry = ::Carry<Fold, T>;
  // Whether results must never fall on elements that are not negative. See `within`.
  static constexpr bool RISES = same<Fold, Sum> && is_float<T>;
  // Whether a step must watch for the end of the range.
  static constexpr bool ESCAPES = false;

  template <class X> static X neutral() { return Fold::template identity<X>(); }
  static Step identity() { return Fold::template identity<Step>(); }
  static State start() { return identity(); }

  template <int N> static __forceinline__ Step step_of(const Pack<T, N>& elements) {
    // A sum starts from zero, which leaves no negative zero for padding to change.
    Step step = RISES ? next(identity(), elements[0]) : Step(elements[0]);
    UNROLLED for (int i = 1; i < N; i++) step = next(step, elements[i]);
    return step;
  }
  static Step combine(Step earlier, Step later) { return Fold{}(earlier, later); }
  static State next(State state, T element) { return combine(state, Step(element)); }
  static State after(State state, Step step) { return combine(state, step); }

  static Carry advance(Carry carry, Step step) {
    if constexpr (same<Carry, Compensated>) {
      // The high part is rounded twice, but each time in a way that cannot fall, and a zero leaves it alone.
      const Compensated sum = Sum{}(Compensated(carry.high), Compensated(carry.low + step));
      return {sum.high, isfinite(sum.high) ? sum.low : 0};
    } else {
      return Fold{}(carry, Carry(step));
    }
  }
  static T result(State state) { return state; }
};

template <class T> struct RunningLogSumExp {
  using Element = T;
  struct Step {
    T top, sum;  // The sum is of exp(x - top). The top alone tells of an infinity or a NaN.
  };
  using State = Step;
  struct Carry {
    T top;
    f64 sum;

    Carry() = default;
    Carry(T top, f64 sum) : top(top), sum(sum) {}
    Carry(State state) : top(state.top), sum(state.sum) {}
    operator State() const { return {top, T(sum)}; }
  };
  static constexpr bool RISES = false, ESCAPES = false;

  template <class X> static X neutral() { return lowest<X>(); }
  static Step identity() { return {lowest<T>(), 0}; }
  static State start() { return identity(); }

  // exp(gap), or 0 for the NaN that lies between two infinities.
  static T share(T gap) { return fast_exp2(fmax(gap * LOG2_E<T>, -LARGEST<T>)); }

  template <int N> static __forceinline__ Step step_of(const Pack<T, N>& elements) {
    Step step{elements[0], 1};
    UNROLLED for (int i = 1; i < N; i++) step = next(step, elements[i]);
    return step;
  }
  static Step combine(Step earlier, Step later) {
    const T lower = share(-fabs(later.top - earlier.top));
    return {op::Maximum(earlier.top, later.top),
            later.top > earlier.top ? fma(earlier.sum, lower, later.sum) : fma(later.sum, lower, earlier.sum)};
  }
  static State next(State state, T element) { return combine(state, {element, 1}); }
  static State after(State state, Step step) { return combine(state, step); }

  // The top moves only by more than 1, so what has been rescaled many times weighs little, and so do its errors.
  static Carry advance(Carry carry, Step step) {
    const bool stays = step.top <= carry.top + 1;
    const f64 other = share(stays ? step.top - carry.top : carry.top - step.top);
    if (stays) return {carry.top, fma(f64(step.sum), other, carry.sum)};
    return {op::Maximum(carry.top, step.top), fma(carry.sum, other, f64(step.sum))};
  }

  static T result(State state) {
    if constexpr (same<T, f32>) {
      asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(state.sum));
      return fma(state.sum, 0.69314718f, state.top);
    } else {
      return state.top + log(state.sum);
    }
  }
};

// Calls `work(combine)`, in which a whole warp combines these steps. One vote spares it a branch in each combination,
// and changes no bits.
template <class R, int N, class Work> __forceinline__ void combining(const Pack<typename R::Step, N>& steps, Work work) {
  using Step = typename R::Step;
  if constexpr (R::ESCAPES) {
    bool is_tame = true;
    UNROLLED for (int i = 0; i < N; i++) is_tame &= steps[i].is_tame();
    if (__builtin_expect(__all_sync(~0u, is_tame), 1)) return work([](Step earlier, Step later) { return earlier.template then<false>(later); });
  }
  work([](Step earlier, Step later) { return R::combine(earlier, later); });
}

// The state after `local`, which is a first part of a stretch whose ends and `total` are known.
//
// The end of a sum was rounded in another order than start + local is. So a sum keeps to the side of the end that
// `local` is of the total, and where only zeros are left it is the end itself.
template <class R>
__forceinline__ typename R::State within(Ends<typename R::State> ends, typename R::Step local, typename R::Step total) {
  const auto state = R::after(ends.before, local);
  if constexpr (R::RISES) {
    // Both are found first, or the compiler would branch.
    const auto lower = fmin(state, ends.after), higher = fmax(state, ends.after), kept = local < total ? lower : higher;
    return local == total ? ends.after : kept;
  } else {
    return state;
  }
}

// The results of a few neighbouring elements, in the order in which the scan visits them.
template <class R, bool LEAVES_OUT, int N>
__forceinline__ auto results_of(const Pack<typename R::Element, N>& elements, Ends<typename R::State> ends) {
  const auto total = R::step_of(elements);
  auto local = R::identity();
  auto state = ends.before;
  return pack_of<N>([&](int i) {
    const auto before = state;
    if constexpr (R::RISES) local = R::next(local, elements[i]), state = i + 1 < N ? within<R>(ends, local, total) : ends.after;
    else state = R::next(state, elements[i]);
    return R::result(LEAVES_OUT ? before : state);
  });
}
