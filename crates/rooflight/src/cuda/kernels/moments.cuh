// The first four moments of a launch's values, in f64. A thread sums powers, and threads then merge in a fixed order.
#pragma once
#include "grid.cuh"
#include "prelude.cuh"

// As moments.rs has them. The mean is relative to the pivot, since the gaps between large ones would lose digits.
struct Moments {
  f64 count, pivot, mean, second, third, fourth;

  static __noinline__ Moments merged(Moments a, Moments b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const f64 count = a.count + b.count, gap = (b.pivot - a.pivot) + (b.mean - a.mean);
    if (!isfinite(gap)) {
      const f64 mean = (a.pivot + a.mean) * (a.count / count) + (b.pivot + b.mean) * (b.count / count);
      return {count, 0, mean, highest<f64>(), 0, 0};
    }
    const f64 unit = gap / count, up = unit * b.count, down = unit * a.count, between = gap * up * a.count;
    return {count, a.pivot, a.mean + up, a.second + b.second + between,
            a.third + b.third + between * (down - up) + 3 * (down * b.second - up * a.second),
            a.fourth + b.fourth + between * (up * up - up * down + down * down) +
                6 * (up * up * a.second + down * down * b.second) + 4 * (down * b.third - up * a.third)};
  }
};
ASSERT_MOMENTS

// Of the deviations from the first value, so that no large mean cancels.
struct PowerSums {
  f64 pivot = 0, first = 0, second = 0, third = 0, fourth = 0;

  // With a finite pivot, `first` meets infinities as a plain sum does.
  void start_at(f64 value) { pivot = isfinite(value) ? value : 0; }

  void add(f64 value) {
    const f64 gap = value - pivot, square = gap * gap;
    first += gap, second += square, third = fma(square, gap, third), fourth = fma(square, square, fourth);
  }

  PowerSums shifted(f64 by, f64 count) const {
    return {pivot + by, first - by * count, second - by * (2 * first - by * count),
            third - by * (3 * second - by * (3 * first - by * count)),
            fourth - by * (4 * third - by * (6 * second - by * (4 * first - by * count)))};
  }

  // An outlier for a pivot cancels digits, which only f32 has to spare. So for f64 the pivot moves to the mean, each
  // time that the turns have doubled.
  template <class Value> void end_turn(u32 turns, f64 count) {
    if (sizeof(Value) == 8 && (turns & turns - 1) == 0 && isfinite(first)) *this = shifted((pivot + first / count) - pivot, count);
  }

  Moments central(f64 count) const {
    if (count == 0) return {};
    const PowerSums own = shifted(first / count, count);
    return {count, pivot, first / count, own.second, own.third, own.fourth};
  }
};

// Where the moments of some series of values go.
struct MomentSink {
  Moments* totals;
  MergeTrees trees;

  // Every thread of the launch gives its part of each series.
  __forceinline__ void post(int series, const Moments& own) const {
    const auto merge = [](Moments a, Moments b) { return Moments::merged(a, b); };
    const auto merge_warp = [&](Moments part) { return warp_reduce(merge, part); };
    Moments all = gather_warps(merge_warp(own), Moments{});
    __syncthreads();
    if (threadIdx.x >= WARP) return;
    all = merge_warp(all);
    if (trees.merge(series, blockIdx.x, gridDim.x, all, Moments{}, merge_warp) && threadIdx.x == 0) totals[series] = all;
  }
};
