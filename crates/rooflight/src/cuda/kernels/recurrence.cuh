// h = a * h + b as an ordered fold, of the kind that running.cuh describes.
//
// A stretch of steps is one step of the same form. Its gain has an exponent of its own, since it leaves any float's
// range long before a state does. It is an f64 even for f32: equal factors are all rounded the same way in a tree, and
// a state that has decayed for some hundreds of steps would show it.
#pragma once
#include "running.cuh"

// An f64 that needs no padding beside a word, which would be shuffled and posted too.
struct Unaligned {
  i32 low, high;

  Unaligned() = default;
  Unaligned(f64 value) : low(__double2loint(value)), high(__double2hiint(value)) {}
  operator f64() const { return __hiloint2double(high, low); }
};

// h -> mantissa * 4^exponent * h + value. The mantissa's size is from 1 to 4, unless it is zero.
//
// Past an infinity that form would add infinities of either sign, where a serial loop has only one. So a stretch that
// ESCAPES the range keeps the form that it had by then, whose sign is all that matters, and notes the infinite terms.
// Along one long row that costs about a tenth of a copy's speed.
struct Affine {
  Unaligned mantissa, value;
  i32 packed;  // The exponent in UNITs, and the flags.

  static constexpr int ADDS_HIGHEST = 1, ADDS_LOWEST = 2, UNDEFINED = 3, ESCAPES = 4, UNIT_BITS = 3, UNIT = 1 << UNIT_BITS;
  static constexpr int LIMIT = 1 << 29, SIGN = 1 << 31;

  static f64 power_of_two(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

  int exponent() const { return packed >> UNIT_BITS; }
  int flags() const { return packed & UNIT - 1; }

  // Brings the mantissa back into its range. The product may not be subnormal.
  void multiply(f64 factor) {
    const f64 product = mantissa * factor;
    const int more = ((__double2hiint(product) >> 20 & 0x7ff) - 1023) >> 1;
    mantissa = product * power_of_two(-more) * power_of_two(-more), packed += more * UNIT;
  }

  // Neither half of the scale is zero or infinite, so a state that is stays so. A zero does not scale up what it wipes out.
  f64 form(f64 h) const {
    const f64 scale = power_of_two(max(min(exponent(), min(mantissa.high & ~SIGN, 1021)), -1022));
    return fma(mantissa * scale, h * scale, f64(value));
  }

  f64 operator()(f64 h) const {
    if (!flags()) return form(h);
    return form(h) * highest<f64>() + (packed & ADDS_HIGHEST ? highest<f64>() : 0) + (packed & ADDS_LOWEST ? lowest<f64>() : 0);
  }

  // So many tame steps in a row stay in the range.
  static constexpr int TAME_STEPS = 128;
  bool is_tame() const { return !flags() & (exponent() <= 1) & (fabs(f64(value)) < 0x1p400); }
  bool is_finite() const { return isfinite(f64(mantissa)) & isfinite(f64(value)); }

  // Unless it is CAREFUL, neither may have escaped, and the result is of use only if it is finite.
  template <bool CAREFUL> Affine then(Affine later) const {
    const f64 product = mantissa * later.mantissa, passed = later.form(value), own = later.value;
    const bool carries = fabs(product) >= 4;
    const int sum = max(min(packed + later.packed + carries * UNIT, LIMIT), -LIMIT);
    // The identity leaves even the sign of a zero alone.
    Affine both{product * (carries ? 0.25 : 1), value == 0 ? own : passed, CAREFUL ? sum & -UNIT | later.flags() : sum};
    if (CAREFUL && flags() | !isfinite(passed)) both = flags() ? continued(later) : shrunk(later, both);
    return both;
  }

 private:
  // After it has escaped.
  Affine continued(Affine later) const {
    const int turn = later.mantissa.high & SIGN, swap = turn && (packed ^ packed >> 1) & 1 ? UNDEFINED : 0;
    Affine both = *this;
    both.mantissa.high ^= turn, both.value.high ^= turn;
    both.packed = (packed ^ swap) | (later.mantissa.high & ~SIGN ? later.flags() : UNDEFINED);
    return both;
  }

  // For `both`, whose value has overflowed. Without the later exponent the form has the same sign.
  Affine shrunk(Affine later, Affine both) const {
    const f64 scale = power_of_two(max(min(-later.exponent(), 1021), -1022));
    return {both.mantissa, fma(later.mantissa, value, later.value * scale * scale), both.packed - later.exponent() * UNIT | ESCAPES};
  }
};

template <class T> struct RunningLinear {
  struct Element {
    T a, b;
  };
  using Step = Affine;
  using State = T;
  using Carry = f64;
  static constexpr bool RISES = false, ESCAPES = true;

  // With a factor of 1. Only the negative zero leaves every number as it is.
  template <class X> static X neutral() { return -X(0); }
  static Step identity() { return {1, -0.0, 0}; }
  static State start() { return 0; }

  // Of use only if it is finite.
  template <int N> static __forceinline__ Step hasty_step_of(const Pack<Element, N>& elements) {
    T value = elements[0].b;
    UNROLLED for (int i = 1; i < N; i++) value = next(value, elements[i]);
    Step step = gain_of(elements);
    step.value = value;
    return step;
  }

  template <int N> static __forceinline__ Step step_of(const Pack<Element, N>& elements) {
    const Step step = hasty_step_of(elements);
    return step.is_finite() ? step : careful_step_of(elements);
  }

  template <int N> static __forceinline__ Step careful_step_of(const Pack<Element, N>& elements) {
    Step step = identity();
    UNROLLED for (int i = 0; i < N; i++) step = extended(step, elements[i]);
    return step;
  }
  static Step combine(Step earlier, Step later) { return earlier.then<true>(later); }
  static State next(State h, Element element) { return fma(element.a, h, element.b); }
  static State after(State h, Step step) { return step(h); }
  static Carry advance(Carry h, Step step) { return step(h); }
  static T result(State h) { return h; }

  // By an element that need not be finite.
  static __noinline__ Step extended(Step step, Element element) {
    const auto [a, b] = element;
    Step own = gain_of(Pack<Element, 1>{isfinite(a) ? a : copysign(T(1), a)});
    own.value = isfinite(a) ? b : 0;
    if (!isfinite(a) || !isfinite(b)) own.packed |= Step::ESCAPES;
    if (isinf(b)) own.packed |= b > 0 ? Step::ADDS_HIGHEST : Step::ADDS_LOWEST;
    if (isnan(a) || isnan(b)) own.packed |= Step::UNDEFINED;
    return combine(step, own);
  }

 private:
  template <int N> static __forceinline__ Step gain_of(const Pack<Element, N>& elements) {
    Step step = identity();
    if constexpr (same<T, f64>) {
      UNROLLED for (int i = 0; i < N; i++) {
        int binary;
        const f64 fraction = frexp(elements[i].a, &binary);
        step.multiply(binary & 1 ? 2 * fraction : fraction), step.packed += (binary >> 1) * Step::UNIT;
      }
    } else {
      // So many factors cannot leave the range of f64.
      constexpr int SAFE = 6;
      UNROLLED for (int first = 0; first < N; first += SAFE) {
        f64 factor = elements[first].a;
        UNROLLED for (int i = 1; i < SAFE; i++)
          if (first + i < N) factor *= elements[(first + i) % N].a;
        step.multiply(factor);
      }
    }
    return step;
  }
};
