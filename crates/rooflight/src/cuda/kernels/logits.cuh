// What softmax down columns does to each element on the way in.
#pragma once
#include "memory.cuh"
#include "reductions.cuh"
#include "space.cuh"

using Value = Compute<In>;
using Values = Pack<Value, VECTOR>;

struct Logits {
  void *out, *x, *mask;
  Word<Value> scale, cap, inverse_cap;
  Word<Value> gain, inverse_gain;  // As plan/softmax.rs has it. Unless GAINED, it is 1.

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
