// What softmax does to each element, on the way in and on the way out.
#pragma once
#include "memory.cuh"
#include "reductions.cuh"
#include "space.cuh"

using Value = Compute<In>;
using Values = Pack<Value, VECTOR>;

struct Logits {
  void *out, *x, *mask;
  Word<Value> scale, cap, inverse_cap;
  Word<Value> gain, inverse_gain;  // As plan/mod.rs has it. Unless GAINED, it is 1.

  struct Fetched {
    Raw<In, VECTOR> x;
    Raw<Mask, VECTOR> mask;
  };

  template <int N> __forceinline__ Fetched fetch(const Pack<i64, N>& offsets, const i64 (&steps)[N], i64 at, Span span) const {
    Fetched fetched{Line<In, X_ACCESS, VECTOR>(x, offsets[X], steps[X]).raw(at, span)};
    if (MASKED) fetched.mask = Line<Mask, MASK_ACCESS, VECTOR>(mask, offsets[MASK], steps[MASK]).raw(at, span);
    return fetched;
  }

  // The scale, the soft cap and the mask, over the gain.
  __forceinline__ Values adjust(const Fetched& fetched) const {
    return each([&](Value x, Compute<Mask> mask) {
      const Value inner = CAPPED ? tanh(x * scale * inverse_cap) : x, factor = CAPPED ? cap : scale;
      const Value addend = GAINED ? Value(mask) * inverse_gain : Value(mask);
      if constexpr (!MASKED) return inner * factor;
      else if constexpr (same<Mask, bool>) return mask ? inner * factor : lowest<Value>();
      else return mask == lowest<Compute<Mask>>() ? lowest<Value>() : fma(inner, factor, addend);
    }, unpack(fetched.x), unpack(fetched.mask));
  }
};

// exp(gain * (z - top)), times 2^HEADROOM so that the hardware's exponential does not flush what would be a
// subnormal probability.
constexpr int HEADROOM = same<Value, f32> ? 24 : 0;
inline Value raised_exp(Value z, Value top, Value gain) {
  return fast_exp2(fma(z - top, gain * LOG2_E<Value>, Value(HEADROOM)));
}

// Turns logits into results, given the largest and the sum of their raised exponentials.
struct Normaliser {
  Value top, gain, term;

  static Normaliser of(Value top, Value gain, Value sum) {
    if (!isfinite(sum)) return {top, gain, not_a_number<Value>()};
    return {top, gain, sum == 0 ? 0 : LOG ? -log(sum / (1 << HEADROOM)) : fast_reciprocal(sum)};
  }
  Value operator()(Value z) const { return LOG ? fma(z - top, gain, term) : raised_exp(z, top, gain) * term; }
};
