// From logits to probabilities.
#pragma once
#include "math.cuh"

// exp(gain * (z - top)), times 2^HEADROOM so that the hardware's exponential does not flush what would be a
// subnormal probability.
template <class Value> constexpr int HEADROOM = same<Value, f32> ? 24 : 0;
template <class Value> Value raised_exp(Value z, Value top, Value gain) {
  return fast_exp2(fma(z - top, gain * LOG2_E<Value>, Value(HEADROOM<Value>)));
}

template <class Value, bool LOG> struct Normaliser {
  Value top, gain, term;

  Normaliser() = default;
  // From the largest logit, and the sum of the raised exponentials.
  Normaliser(Value top, Value gain, Value sum) : top(top), gain(gain) {
    if (!isfinite(sum)) term = not_a_number<Value>();
    else term = sum == 0 ? 0 : LOG ? -log(sum / (1 << HEADROOM<Value>)) : fast_reciprocal(sum);
  }
  Value operator()(Value z) const { return LOG ? fma(z - top, gain, term) : raised_exp(z, top, gain) * term; }
};
