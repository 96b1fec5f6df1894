// The statistics of a row program.
//
// Each is fed a run, and leaves its `state` in all the run's lanes. `merge` joins the states of W lanes, of which those
// that do not exist are `none`. Once the row's state is known, `finish` prepares what later steps read.
#pragma once
#include "normaliser.cuh"
#include "reductions.cuh"
#include "tiles.cuh"

// One of reductions.cuh, over values of this type.
template <template <class> class Reduction, class Value> struct Reducing {
  using R = Reduction<Value>;
  // Blocks exchange whole words.
  struct alignas(4) alignas(typename R::State) State {
    typename R::State of;
  };
  // Vectors per lift.
  static constexpr int BATCH = VECTOR < 16 ? 16 / VECTOR : 1;

  State state = none();
  Pack<Value, BATCH * VECTOR> batch{};

  static State none() { return {R::identity()}; }
  template <int W> State merge(State part) const { return {across_lanes<W>(R{}, part.of)}; }

  // For each k in turn.
  template <int OPERANDS, class T> __forceinline__ void add(const Run<OPERANDS>& run, int k, const Pack<T, VECTOR>& values) {
    UNROLLED for (int i = 0; i < VECTOR; i++) batch[k % BATCH * VECTOR + i] = values[i];
    if (k % BATCH < BATCH - 1 && k < DEPTH - 1) return;

    const int first = k - k % BATCH;
    const auto counts = pack_of<BATCH>([&](int j) { return first + j > k ? 0 : min(max(run.span(first + j).to, 0), VECTOR); });
    const int count = tree(Sum{}, counts);
    if (count < BATCH * VECTOR) {
      const Value pad = R::pad(batch[0]);
      batch = pack_of<BATCH * VECTOR>([&](int i) { return i % VECTOR < counts[i / VECTOR] ? batch[i] : pad; });
    }
    const auto index_of = [&](u32 i) { return run.start + vector_at(first + i / VECTOR) + i % VECTOR; };
    if (count) state.of = R::combine(state.of, R::lift(batch, count, index_of));
    if (k == DEPTH - 1) state.of = across_lanes<LANES>(R{}, state.of);
  }

  // In place of `add`, where the row is the identity but for `value`, which is this far from the run's start.
  template <int OPERANDS, class Place> __forceinline__ void pick(const Run<OPERANDS>& run, Place place, const Pack<Value, 1>& value) {
    if (place < run.count) state.of = value[0];
  }

  // Likewise, with the value in a tile.
  template <int OPERANDS, class Place, class T> __forceinline__ void pick(const Run<OPERANDS>& run, Place place, const Tile<T>& tile) {
    if (!__any_sync(ALL_LANES, place < run.count)) return;
    const u32 vector = u32(place) / VECTOR;
    Raw<T, VECTOR> raw = tile[0];
    UNROLLED for (int k = 1; k < DEPTH; k++) raw = either(vector / LANES == k, tile[k], raw);
    const auto values = unpack(raw);
    Value own = values[0];
    UNROLLED for (int i = 1; i < VECTOR; i++) own = place % VECTOR == i ? values[i] : own;
    pick(run, place, Pack<Value, 1>{from_lane<LANES>(own, vector % LANES)});
  }

  // Lanes may have rounded differently, so all take the first one's.
  template <class T> __forceinline__ Pack<T, 1> finish(u64 divisor) const {
    // The reciprocal is the same for every row, and a sum is the same in every lane.
    if constexpr (same<R, MeanOf<f32>>) return {T(state.of * (1 / bit_cast<f64>(divisor)))};
    const T own = R::finish(state.of, bit_cast<f64>(divisor));
    return {T(from_lane<LANES>(Either<sizeof(T) < 4, i32, T>(own), 0))};
  }
};

// Softmax's. Each run finds its own maximum and sum, so a row's runs meet only once. For the ENTROPY it also sums each
// exponential times its element's gap to the top.
template <class Value, bool ENTROPY> struct Exponentials {
  struct State {
    Value top, sums[1 + ENTROPY];
  } state;
  Value gain;

  explicit Exponentials(Value gain) : gain(gain) {}

  static State none() { return {-LARGEST<Value>}; }
  static Value larger(Value a, Value b) { return fmax(a, b); }
  // Finite, so that an exponential of 0 makes nothing of it.
  static Value gap(Value z, Value top) { return fmax(z - top, -LARGEST<Value>); }

  // Some values of which the largest is the tile's. Halves are compared two at a time.
  template <int LOOK, class T> static __forceinline__ auto tops(const Tile<T>& tile) {
    if constexpr (is_half<T> && ARCH >= 80 && VECTOR > 1) {
      const auto larger_pair = [](u32 a, u32 b) {
        if constexpr (same<T, bf16>) asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
        else asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
        return a;
      };
      return unpack(Raw<T, 2>{tree(larger_pair, bit_cast<WordsOf<Tile<T>>>(tile))});
    } else {
      return pack_of<DEPTH>([&](int k) { return tree(larger, reread<LOOK>(tile[k])); });
    }
  }

  template <int LOOK, class T, int OPERANDS> __forceinline__ void measure(Tile<T>& tile, const Run<OPERANDS>& run) {
    pad_tile(tile, run, lowest<Value>());
    const Value top = warp_reduce<LANES>(larger, finite_top(tops<LOOK>(tile)));
    Pack<Value, DEPTH> sums, moments{};
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const auto logits = reread<LOOK + 1>(tile[k]), terms = each([&](Value z) { return raised_exp(z, top, gain); }, logits);
      sums[k] = tree(Sum{}, terms);
      UNROLLED for (int i = 0; i < VECTOR * ENTROPY; i++) moments[k] = fma(terms[i], gap(logits[i], top), moments[k]);
    }
    state = {top, warp_reduce<LANES>(Sum{}, tree(Sum{}, sums))};
    if constexpr (ENTROPY) state.sums[1] = warp_reduce<LANES>(Sum{}, tree(Sum{}, moments));
  }

  template <int W> __forceinline__ State merge(State part) const {
    const Value top = warp_reduce<W>(larger, part.top), share = fast_exp2((part.top - top) * (gain * LOG2_E<Value>));
    State all{top, warp_reduce<W>(Sum{}, part.sums[0] * share)};
    if constexpr (ENTROPY) all.sums[1] = warp_reduce<W>(Sum{}, fma(part.sums[0] * share, gap(part.top, top), part.sums[1] * share));
    return all;
  }

  struct Both {
    Normaliser<Value, false> plain;
    Normaliser<Value, true> logarithmic;
    Value entropy;

    template <bool LOG> Value normal(Value z) const { return LOG ? logarithmic(z) : plain(z); }
  };

  Both finish(f64) const {
    Both both{{state.top, gain, state.sums[0]}, {state.top, gain, state.sums[0]}};
    if constexpr (ENTROPY) both.entropy = 0 - fma(state.sums[1] * both.plain.term, gain, both.logarithmic.term);
    return both;
  }
};
