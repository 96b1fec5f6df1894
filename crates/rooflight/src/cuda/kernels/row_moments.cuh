// The statistic of RMS norm and of the CENTRED layer norm. See statistics.cuh for what a statistic does.
// Each run finds its own moments, so a row's runs meet only once.
#pragma once
#include "folds.cuh"
#include "tiles.cuh"

template <class Value, bool CENTRED> struct RowMoments {
  using Values = Pack<Value, VECTOR>;

  // Of x * scale, where the scale is a power of two that keeps the squares in range. The mean is centre + remainder,
  // which is finer than one Value could say; for RMS norm both are 0.
  struct State {
    Value scale, count, centre, remainder, squares;
  } state;
  Value eps;

  explicit RowMoments(Value eps) : eps(eps) {}

  static State none() { return {LARGEST<Value>}; }

  // Values between its reciprocal and itself can be squared and summed with room to spare.
  static constexpr Value SAFE = same<Value, f32> ? 0x1p40 : 0x1p400;

  static Value total(Value own) { return warp_reduce<LANES>(Sum{}, own); }

  // A lane's sums of the deviations from a centre, and of their squares.
  struct Deviations {
    Value sum, squares;

    void add(const Values& deviations) {
      sum += tree(Sum{}, deviations);
      Value own = 0;
      UNROLLED for (int i = 0; i < VECTOR; i++) own = fma(deviations[i], deviations[i], own);
      squares += own;
    }

    // They are exact to the extent that the centre is near the mean.
    State of_run(int count, Value scale, Value centre) const {
      if (!CENTRED) return {scale, Value(count), 0, 0, total(squares)};
      const Value all = total(sum), remainder = all * fast_reciprocal(Value(max(count, 1)));
      return {scale, Value(count), centre, remainder, op::Maximum(fma(-all, remainder, total(squares)), Value(0))};
    }
  };

  // The reciprocal of a normal power of two.
  static Value inverse_power(Value power) {
    return bit_cast<Value>(2 * bit_cast<Bits<Value>>(Value(1)) - bit_cast<Bits<Value>>(power));
  }

  // For the rare run whose squares leave the range, or whose spread is below the rounding of its mean. Its loops stay
  // rolled, over a copy in local memory, so that it costs the usual path no registers and the compiler little time.
  template <class T, int OPERANDS> __forceinline__ State careful(const Tile<T> copy, const Run<OPERANDS>& run) const {
    const auto within = [&](int k, const Values& values) { return padded(values, run.span(k), Value(0)); };
    Value top = fmax(eps * rsqrt(eps), SMALLEST_NORMAL<Value>);
#pragma unroll 1
    for (int k = 0; k < DEPTH; k++) top = fmax(top, tree(Max{}, each(op::Abs<Value>, within(k, unpack(copy[k])))));
    top = fmin(warp_reduce<LANES>(Max{}, top), 1 / SMALLEST_NORMAL<Value>);
    State moments{inverse_power(bit_cast<Value>(bit_cast<Bits<Value>>(top) & bit_cast<Bits<Value>>(highest<Value>())))};
#pragma unroll 1
    for (int pass = 0; pass < (CENTRED ? 3 : 1); pass++) {
      const Value centre = moments.centre + moments.remainder;
      Deviations deviations{};
#pragma unroll 1
      for (int k = 0; k < DEPTH; k++) deviations.add(within(k, each([&](Value x) { return fma(x, moments.scale, -centre); }, unpack(copy[k]))));
      moments = deviations.of_run(run.count, moments.scale, centre);
    }
    return moments;
  }

  // The elements from a run's start whose mean is its first centre. They are at least an eighth of it, and the mean of
  // an nth of a run is within sqrt(n) deviations of the whole's.
  static constexpr int SAMPLED = (DEPTH + 7) / 8, SAMPLE = RUN <= 8 && LANES == 1 ? 1 : SAMPLED * LANES * VECTOR;

  // Rounded to an element, so that it can pad the tile.
  template <class T, int OPERANDS> static __forceinline__ Value sampled_mean(Tile<T>& tile, const Run<OPERANDS>& run) {
    if constexpr (SAMPLE == 1) return unpack(tile[0])[0];
    UNROLLED for (int k = 0; k < SAMPLED; k++) pad_vector(tile[k], run.span(k), Value(0));
    const Value sum = tree(Sum{}, pack_of<SAMPLED>([&](int k) { return tree(Sum{}, unpack(tile[k])); }));
    const Value mean = total(sum) * fast_reciprocal(Value(min(max(run.count, 1), SAMPLE)));
    return unpack(repack<T>(splat<1>(mean)))[0];
  }

  template <int LOOK, class T, int OPERANDS> __forceinline__ void measure(Tile<T>& tile, const Run<OPERANDS>& run) {
    const Value centre = CENTRED ? sampled_mean(tile, run) : 0;
    pad_tile(tile, run, centre);
    Deviations deviations{};
    UNROLLED for (int k = 0; k < DEPTH; k++) deviations.add(each([&](Value x) { return x - centre; }, reread<LOOK>(tile[k])));
    State moments = deviations.of_run(run.count, 1, centre);
    const bool in_range = (fabs(centre) < SAFE) & (moments.squares < SAFE * SAFE) &
                          (fma(eps, moments.count, moments.squares) >= moments.count / (SAFE * SAFE));
    const bool off_centre = CENTRED && moments.remainder * moments.remainder * moments.count > (RUN / SAMPLE + 1) * moments.squares;
    const bool sound = in_range & !off_centre | run.count == 0;
    if (!__all_sync(ALL_LANES, sound)) {
      const State again = careful(tile, run);
      if (!sound) moments = again;
    }
    state = TEAM == Team::Lanes || run.count ? moments : none();
  }

  // The first lane's moments are never none.
  template <int W> __forceinline__ State merge(State part) const {
    const auto total = [](Value value) { return warp_reduce<W>(Sum{}, value); };
    State all{1, 1};  // RMS norm needs no count but for telling it from none.
    if (__any_sync(ALL_LANES, part.count && part.scale != 1)) {
      all.scale = warp_reduce<W>(Min{}, part.scale);
      const Value ratio = part.count ? all.scale * inverse_power(part.scale) : 0;
      part.centre *= ratio, part.remainder *= ratio, part.squares = part.squares * ratio * ratio;
    }
    if constexpr (CENTRED) {
      all.count = total(part.count), all.centre = from_lane<W>(part.centre, 0);
      const Value first_remainder = from_lane<W>(part.remainder, 0);
      const Value gap = (part.centre - all.centre) + (part.remainder - first_remainder);
      const Value mean_gap = total(gap * part.count) * fast_reciprocal(all.count);
      all.remainder = first_remainder + mean_gap;
      part.squares = fma((gap - mean_gap) * part.count, gap - mean_gap, part.squares);
    }
    all.squares = total(part.squares);
    return all;
  }

  struct Standardiser {
    Value scale, centre, factor, shift, gain;

    template <bool> Value normal(Value x) const { return CENTRED ? fma(fma(x, scale, -centre), factor, shift) : x * scale * factor; }
  };

  __forceinline__ Standardiser finish(Value inverse_length) const {
    // A positive eps must stay positive, or a large constant row would be 0 / 0.
    const Value scaled_eps = eps > 0 ? fmax(eps * state.scale * state.scale, SMALLEST_NORMAL<Value>) : 0;
    const Value variance = fma(state.squares, inverse_length, scaled_eps);
    const Value factor = isfinite(variance) ? fast_rsqrt(variance) : not_a_number<Value>();
    const Value gain = state.squares == 0 && eps > 0 ? rsqrt(eps) : factor * state.scale;
    // Scaling down first would lose a small element. Only a mean needs that, and it dwarfs what is lost.
    if (!CENTRED && state.scale < 1) return {1, 0, factor * state.scale, 0, gain};
    return {state.scale, state.centre, factor, -state.remainder * factor, gain};
  }
};
