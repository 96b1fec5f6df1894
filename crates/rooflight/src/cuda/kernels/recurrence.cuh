// h = a * h + b as an ordered fold, of the kind that running.cuh describes.
//
// A stretch of steps is one step of the same form. Its gain has an exponent of its own, since it leaves any float's
// range long before a state does. It is an f64 even for f32: equal factors are all rounded the same way in a tree, and
// a state that has decayed for some hundreds of steps would show it.
#pragma once
#include "running.cuh"

// Without padding, which would be shuffled and posted too.
#pragma pack(push, 4)
// h -> mantissa * 4^exponent * h + value. The mantissa's size is from 1 to 4, unless it is zero or not finite.
struct Affine {
  f64 mantissa, value;
  i32 exponent;

  static constexpr int LIMIT = 1 << 29;

  static f64 power_of_two(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }

  static Affine of(f64 gain, f64 value) {
    int binary;
    frexp(gain, &binary);
    const int exponent = (binary - 1) >> 1;
    // A zero must not scale up the state that it wipes out, whatever factors join it.
    return {gain * power_of_two(-exponent) * power_of_two(-exponent), value, gain == 0 ? -LIMIT : exponent};
  }

  // Neither half of the scale is zero or infinite, so a state that is stays so.
  f64 operator()(f64 h) const {
    const f64 scale = power_of_two(max(min(exponent, 1021), -1022));
    return fma(mantissa * scale, h * scale, value);
  }

  Affine then(Affine later) const {
    const f64 product = mantissa * later.mantissa;
    const bool carries = fabs(product) >= 4;
    // A value of zero says that nothing was added so far, and not that an infinite factor will meet a zero.
    return {carries ? product * 0.25 : product, value == 0 ? later.value : later(value),
            max(min(exponent + later.exponent + carries, LIMIT), -LIMIT)};
  }
};
#pragma pack(pop)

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
    // So many factors cannot leave the range of f64.
    constexpr int PLAIN = same<T, f64> ? 1 : N < 4 ? N : 4;
    const auto gains = pack_of<N / PLAIN>([&](int part) {
      f64 gain = elements[part * PLAIN].a;
      UNROLLED for (int i = 1; i < PLAIN; i++) gain *= elements[part * PLAIN + i].a;
      return Affine::of(gain, 0);
    });
    Step step = tree(combine, gains);
    T value = elements[0].b;
    UNROLLED for (int i = 1; i < N; i++) value = value == 0 ? elements[i].b : next(value, elements[i]);
    step.value = value;
    return step;
  }
  static Step combine(Step earlier, Step later) { return earlier.then(later); }
  static State next(State h, Element element) { return fma(element.a, h, element.b); }
  static State after(State h, Step step) { return advance(h, step); }

  // An infinite factor makes a NaN of a zero state only if nothing was added before it.
  static Carry advance(Carry h, Step step) { return h == 0 && isinf(step.value) && !isnan(step.mantissa) ? step.value : step(h); }
  static T result(State h) { return h; }
};
