// The statistics of a row program.
//
// Each is fed a run, and leaves its `state` in all the run's lanes. `merge` joins a warp's 32 states, of which those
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
  State merge(State part) const { return {across_lanes<WARP>(R{}, part.of)}; }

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

  // Lanes may have rounded differently, so all take the first one's.
  template <class T> __forceinline__ Pack<T, 1> finish(u64 divisor) const {
    const T own = R::finish(state.of, bit_cast<f64>(divisor));
    return {T(from_lane<LANES>(Either<sizeof(T) < 4, i32, T>(own), 0))};
  }
};

// Softmax's. Each run finds its own maximum and sum, so a row's runs meet only once.
template <class Value> struct Exponentials {
  struct State {
    Value top, sum;
  } state;
  Value gain;

  explicit Exponentials(Value gain) : gain(gain) {}

  static State none() { return {-LARGEST<Value>, 0}; }
  static Value larger(Value a, Value b) { return fmax(a, b); }

  template <int LOOK, class T, int OPERANDS> __forceinline__ void measure(Tile<T>& tile, const Run<OPERANDS>& run) {
    pad_tile(tile, run, lowest<Value>());
    const auto tops = pack_of<DEPTH>([&](int k) { return tree(larger, reread<LOOK>(tile[k])); });
    const Value top = warp_reduce<LANES>(larger, finite_top(tops));
    const auto sums = pack_of<DEPTH>([&](int k) {
      return tree(Sum{}, each([&](Value z) { return raised_exp(z, top, gain); }, reread<LOOK + 1>(tile[k])));
    });
    state = {top, warp_reduce<LANES>(Sum{}, tree(Sum{}, sums))};
  }

  __forceinline__ State merge(State part) const {
    const Value top = warp_reduce<WARP>(larger, part.top);
    return {top, warp_reduce<WARP>(Sum{}, part.sum * fast_exp2((part.top - top) * (gain * LOG2_E<Value>)))};
  }

  struct Both {
    Normaliser<Value, false> plain;
    Normaliser<Value, true> logarithmic;

    template <bool LOG> Value normal(Value z) const { return LOG ? logarithmic(z) : plain(z); }
  };

  Both finish(f64) const { return {{state.top, gain, state.sum}, {state.top, gain, state.sum}}; }
};
