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

// h -> mantissa * 4^exponent * h + value. The mantissa's size is from 1 to 4, unless it is zero or not finite.
struct Affine {
  Unaligned mantissa, value;
  i32 exponent;

  static constexpr int LIMIT = 1 << 29;

  static f64 power_of_two(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

  // Brings the mantissa back into its range. The product may not be subnormal.
  void multiply(f64 factor) {
    const f64 product = mantissa * factor;
    const int more = ((__double2hiint(product) >> 20 & 0x7ff) - 1023) >> 1;
    mantissa = product * power_of_two(-more) * power_of_two(-more), exponent += more;
  }

  // Neither half of the scale is zero or infinite, so a state that is stays so.
  f64 operator()(f64 h) const {
    const f64 scale = power_of_two(max(min(exponent, 1021), -1022));
    return fma(mantissa * scale, h * scale, f64(value));
  }

  Affine then(Affine later) const {
    const f64 product = mantissa * later.mantissa, passed = later(value), own = later.value;
    const bool carries = fabs(product) >= 4;
    // A value of zero says that nothing was added so far, and not that an infinite factor will meet a zero.
    return {product * (carries ? 0.25 : 1), value == 0 ? own : passed, max(min(exponent + later.exponent + carries, LIMIT), -LIMIT)};
  }
};

template <class T> struct RunningLinear {
  struct Element {
    T a, b;
  };
  using Step = Affine;
  using State = T;
  using Carry = f64;
  static constexpr bool RISES = false;

  // With a factor of 1. Only the negative zero leaves every number as it is.
  template <class X> static X neutral() { return -X(0); }
  static Step identity() { return {1, -0.0, 0}; }
  static State start() { return 0; }

  template <int N> static __forceinline__ Step step_of(const Pack<Element, N>& elements) {
    Step step = identity();
    if constexpr (same<T, f64>) {
      UNROLLED for (int i = 0; i < N; i++) {
        int binary;
        const f64 fraction = frexp(elements[i].a, &binary);
        step.multiply(binary & 1 ? 2 * fraction : fraction), step.exponent += binary >> 1;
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
    // A zero must not scale up the state that it wipes out, whatever factors join it.
    if (step.mantissa == 0) step.exponent = -Affine::LIMIT;

    const auto added = [&](bool careful) {
      T value = elements[0].b;
      UNROLLED for (int i = 1; i < N; i++) value = careful && value == 0 ? elements[i].b : next(value, elements[i]);
      return value;
    };
    step.value = added(false);
    // As in `then`.
    if (isinf(f64(step.mantissa))) step.value = added(true);
    return step;
  }
  static Step combine(Step earlier, Step later) { return earlier.then(later); }
  static State next(State h, Element element) { return fma(element.a, h, element.b); }
  static State after(State h, Step step) { return advance(h, step); }

  // An infinite factor makes a NaN of a zero state only if nothing was added before it.
  static Carry advance(Carry h, Step step) {
    const f64 passed = step(h), own = step.value;
    return (h == 0) & isinf(own) & isinf(f64(step.mantissa)) ? own : passed;
  }
  static T result(State h) { return h; }
};
