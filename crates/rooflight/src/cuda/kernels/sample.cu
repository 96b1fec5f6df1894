// Sampling, in one launch. plan/sample.rs gives the steps, each of which is a descent of histogram.cuh.
// A row belongs to a block, or to a cluster whose blocks each own a slice. Passes after the first read from cache.
#include "histogram.cuh"
#include "memory.cuh"
#include "space.cuh"

constexpr int OPERANDS = STREAM + 1;
// The vectors that a thread loads at once.
constexpr int DEPTH = 16 / VECTOR < 4 ? 16 / VECTOR : 4;

using Value = Compute<In>;
using Offsets = Pack<i64, OPERANDS>;

// The address of elements of type Stored or, where that is void, the value itself.
template <class Stored, int OPERAND> struct Setting {
  u64 word;

  template <class T> T as(const Offsets& row) const {
    if constexpr (same<Stored, void>) return bit_cast<T>(word);
    else return Line<Stored, Access::Aligned, 1>((void*)word, row[OPERAND], 1).load(0, {0, 1})[0];
  }
};

struct Params {
  void *out, *x;
  SETTINGS
  Space<RANK, OPERANDS> rows;
  i64 length, step;
  Divisor slices;
  i64 slice_length;
};

// How far a logit lies below the top, counted in floats. The bits that a half lacks are left out.
struct Depths {
  using Depth = Bits<Value>;
  static constexpr int GRAIN = same<In, bf16> ? 16 : same<In, f16> ? 13 : 0;
  Depth top;

  // Rises with x, modulo the width, and is the same for both zeros.
  static Depth height(Value x) {
    constexpr Depth SIGN = ~(~Depth(0) >> 1);
    const Depth bits = bit_cast<Depth>(x);
    return bits & SIGN ? SIGN - bits : bits;
  }
  Depth operator()(Value x) const { return (top - height(x)) >> GRAIN; }
};

using Depth = Depths::Depth;

struct Slice {
  Line<In, X_ACCESS, VECTOR> line;
  int start, end;

  // Calls `visit` with each logit and its index. A last vector is filled up with minus infinity.
  template <class Visit> __forceinline__ void for_each(Visit visit) const {
#pragma unroll 1
    for (int first = start + threadIdx.x * VECTOR; first < end; first += DEPTH * BLOCK * VECTOR) {
      const auto at = [&](int k) { return first + k * BLOCK * VECTOR; };
      const auto raws = pack_of<DEPTH>([&](int k) { return line.raw(at(k), {0, end - at(k)}); });
      UNROLLED for (int k = 0; k < DEPTH; k++) {
        if (at(k) >= end) break;
        const auto logits = padded(unpack(raws[k]), {0, end - at(k)}, lowest<Value>());
        UNROLLED for (int i = 0; i < VECTOR; i++) visit(logits[i], at(k) + i);
      }
    }
  }

  Slice around(Interval<u32> indices) const {
    return {line, max(start, int(indices.low / VECTOR * VECTOR)), min(end, int(indices.low + indices.span + 1))};
  }
};

// The row's largest logit, or NaN if it has one.
__forceinline__ Value top_of(const Slice& slice, u32 own, u32 blocks) {
  if constexpr (CLUSTERED) Exchange<1, sizeof(Value)>::prepare();
  Value top = lowest<Value>();
  slice.for_each([&](Value x, int) { top = Max{}(top, x); });
  top = block_reduce(Max{}, lowest<Value>(), top);
  if constexpr (CLUSTERED) top = warp_reduce<WARP>(Max{}, Exchange<1, sizeof(Value)>::gather(top, lowest<Value>(), own, blocks));
  return top;
}

KERNEL(BLOCK) {
  __shared__ Histogram histogram;
  Index number = blockIdx.x;
  const u32 blocks = p.slices.value, own = CLUSTERED ? p.slices.divide(number) : 0;
  const Offsets row = p.rows.locate(number).offsets;
  const int start = own * p.slice_length;
  const Slice slice{{p.x, row[X], p.step}, start, int(min(start + p.slice_length, p.length))};

  const f32 temperature = p.temperature.as<f32>(row), top_p = p.top_p.as<f32>(row), min_p = p.min_p.as<f32>(row);
  const u64 top_k = p.top_k.as<u64>(row), seed = p.seed.as<u64>(row), offset = p.offset.as<u64>(row);
  histogram.clear();
  const Value top = top_of(slice, own, blocks);
  const bool valid = isfinite(top) && isfinite(temperature) && temperature >= 0 && top_p > 0 && top_p <= 1 &&
                     min_p >= 0 && min_p <= 1;
  const bool draws = valid && temperature > 0;

  // The difference of two halves cannot overflow.
  const Value gain = 2 * LOG2_E<Value> / fmaxf(temperature, LEAST_TEMPERATURE), half_top = top / 2;
  const auto weight = [&](Value x) {
    return __float2uint_rn(fast_exp2(f32(fma(x, Value(0.5), -half_top) * gain)) * FULL_WEIGHT);
  };
  const Depths depth_of{Depths::height(top)};
  u32 turn = 0;
  Depth deepest = depth_of(lowest<Value>()) - 1;
  const auto cut = [&](auto mass_of, auto rank_of) {
    const auto tally = [&](Interval<Depth> depths) {
      const int shift = depths.shift();
      slice.for_each([&](Value x, int) {
        if (depths.has(depth_of(x))) histogram.add((depth_of(x) - depths.low) >> shift, mass_of(x));
      });
    };
    deepest = histogram.descend<Depth>({0, deepest}, blocks, turn, tally, rank_of);
  };
  // A negative top-k has wrapped, and so keeps all.
  if (draws && top_k - 1 < p.length - 1) cut([](Value) { return 1; }, [&](u64 total) { return min(top_k, total) - 1; });
  if (draws && top_p < 1) cut(weight, [&](u64 total) { return __umul64hi(total, max(u64(top_p * 0x1p64f), 1ull) - 1); });

  // With no draw, the tokens that tie for the top have the mass, and the first of them is found.
  const u32 least = __float2uint_ru(min_p * FULL_WEIGHT);
  const auto mass_of = [&](Value x) -> u32 {
    if (!draws) return x == top || x != x;
    const u32 mass = weight(x);
    return depth_of(x) <= deepest && mass >= least ? mass : 0;
  };
  const auto tally = [&](Interval<u32> indices) {
    const int shift = indices.shift();
    slice.around(indices).for_each([&](Value x, int index) {
      if (const u32 mass = mass_of(x); mass && indices.has(index)) histogram.add((index - indices.low) >> shift, mass);
    });
  };
  const auto rank_of = [&](u64 total) {
    const uint4 words = rooflight::philox(seed, row[STREAM], offset / 2);
    const u64 uniform = offset % 2 ? u64(words.w) << 32 | words.z : u64(words.y) << 32 | words.x;
    return draws ? __umul64hi(total, uniform >> 11 << 11) : 0;
  };
  const u32 token = histogram.descend<u32>({0, u32(p.length - 1)}, blocks, turn, tally, rank_of);
  if (own == 0 && threadIdx.x == 0) ((Out*)p.out)[row[OUT]] = valid ? Out(token) : Out(-1);
}
