// A scan of one tile of a row, which warps hold as runs. See rows.cuh.
//
// The order of combination follows from an element's position alone. Each vector becomes a step. Then neighbouring
// blocks of 1, 2, 4... vectors pair up, and every step of the later block takes in the total of the earlier one. So
// it does not matter which levels go through lanes, registers or warps, and a sum never falls: a block's total is its
// last result. A reverse scan cuts the row in the same places, and visits everything from the last on.
#pragma once
#include "long_vectors.cuh"
#include "scan.cuh"
#include "tiles.cuh"
#include "warp.cuh"

using rooflight::detail::end_of_earlier, rooflight::detail::is_later;

constexpr int WARPS = THREADS / WARP, TILE = WARPS * RUN;
// Forwards, what lies past the end reaches no result, but for a sum through its total.
constexpr bool PADS = REVERSE || R::RISES;

// If it PARKS, a tile waits for the look-back in shared memory, which leaves registers for one more block.
using Stage = UnitStage<PARKS ? DEPTH : 1, VECTOR * sizeof(Either<(PARKS && sizeof(Factor) > sizeof(Out)), Factor, Out>)>;
using TermStage = UnitStage<DEPTH, VECTOR * sizeof(In), true>;

inline int runs_in(u32 count) { return (count + RUN - 1) / RUN; }

constexpr int in_order(int i, int count) { return REVERSE ? count - 1 - i : i; }

template <class T> __forceinline__ Pack<T, VECTOR> in_order(const Pack<T, VECTOR>& values) {
  return pack_of<VECTOR>([&](int i) { return values[in_order(i, VECTOR)]; });
}

// The warps that share a tile, and where all the block's warps leave their totals.
struct Crew {
  int first, count, place;  // The place is this warp's among them.
  Step* totals;
};

// Makes each step start where the run does.
template <class Combine> __forceinline__ void scan_in_run(Pack<Step, DEPTH>& steps, Combine combine) {
  // Two slow combinations hide each other's delays, and more would take too many registers.
  constexpr int ABREAST = LINEAR && DEPTH % 2 == 0 ? 2 : 1;
  const auto abreast = [&](auto earlier, auto later) { return each(combine, earlier, later); };
  UNROLLED for (int k = 0; k < DEPTH; k += ABREAST) {
    const auto scanned = warp_inclusive_scan<LANES, REVERSE>(abreast, pack_of<ABREAST>([&](int i) { return steps[k + i]; }));
    UNROLLED for (int i = 0; i < ABREAST; i++) steps[k + i] = scanned[i];
  }
  UNROLLED for (int size = 1; size < DEPTH; size *= 2) {
    UNROLLED for (int pair = 0; pair < DEPTH - size; pair += 2 * size) {
      const int later = REVERSE ? pair : pair + size;
      const Step earlier = from_lane<LANES>(steps[end_of_earlier<REVERSE>(later, size)], in_order(LANES - 1, LANES));
      UNROLLED for (int k = 0; k < DEPTH; k++)
        if (later <= k && k < later + size) steps[k] = combine(earlier, steps[k]);
    }
  }
}

// Makes them start where the tile does. It gives the steps before the run, and all the tile's.
template <class Combine> __forceinline__ rooflight::Scanned<Step> scan_in_tile(Pack<Step, DEPTH>& steps, Crew crew, Combine combine) {
  if (threadIdx.x % WARP == in_order(WARP - 1, WARP)) crew.totals[threadIdx.x / WARP] = steps[in_order(DEPTH - 1, DEPTH)];
  __syncthreads();
  const int lane = threadIdx.x % WARPS, place = crew.place;
  Step totals = R::identity();
  if (lane < crew.count) totals = crew.totals[crew.first + lane];
  UNROLLED for (int size = 1; size < WARPS; size *= 2) {
    const Step own = from_lane<WARPS>(totals, end_of_earlier<REVERSE>(place, size));
    const Step earlier = from_lane<WARPS>(totals, end_of_earlier<REVERSE>(lane, size));
    if (is_later<REVERSE>(place, size)) steps = each([&](Step step) { return combine(own, step); }, steps);
    if (is_later<REVERSE>(lane, size)) totals = combine(earlier, totals);
  }
  Step before = from_lane<WARPS>(totals, REVERSE ? place + 1 : place - 1);
  if (place == in_order(0, WARPS)) before = R::identity();
  return {before, from_lane<WARPS>(totals, in_order(WARPS - 1, WARPS))};
}

// A lane's steps from the start of the tile, and those of the warps.
struct TileSteps {
  Pack<Step, DEPTH> own;
  rooflight::Scanned<Step> warps;
};

template <class Combine> __forceinline__ TileSteps scan_steps(Pack<Step, DEPTH> own, Crew crew, Combine combine) {
  TileSteps steps{own, {R::identity(), R::identity()}};
  scan_in_run(steps.own, combine);
  if constexpr (TEAM != Team::Lanes) steps.warps = scan_in_tile(steps.own, crew, combine);
  return steps;
}

// The state after a step from the start of a line. Only a linear scan's start can change it.
template <class Start> __forceinline__ Start from_start(Start start, Either<LINEAR, Step, Start> step) {
  if constexpr (same<Start, decltype(step)>) return step;
  else return R::after(start, step);
}

struct RowScan {
  void *out, *x;
  Recurrence recurrence;
  Rows<OPERANDS> rows;

  static constexpr int FACTORS = FACTOR % OPERANDS;

  // Brings so many elements into L2.
  __forceinline__ void prefetch(const Pack<i64, OPERANDS>& offsets, int count) const {
    const auto fetch = [&](auto* first) { prefetch_units(u64(first), u64(first + count)); };
    if (Line<In, X_ACCESS, VECTOR>::DENSE) fetch((In*)x + offsets[X]);
    if (Line<Factor, FACTOR_ACCESS, VECTOR>::DENSE) fetch((Factor*)recurrence.factors + offsets[FACTORS]);
  }

  // The elements of a vector, in the scan's order. Where it PADS, x must have been padded.
  template <int LOOK> __forceinline__ Pack<Element, VECTOR> elements(Raw<In, VECTOR> x, Raw<Factor, VECTOR> a, Span span) const {
    if constexpr (!LINEAR) {
      return in_order(elements_of(unpack(x), unpack(x)));
    } else {
      const auto factors = HAS_FACTORS ? as<Plain>(reread<LOOK>(a)) : splat<VECTOR, Plain>(recurrence.factor);
      return in_order(elements_of(reread<LOOK>(x), PADS ? padded(factors, span, Plain(1)) : factors));
    }
  }

  static __forceinline__ auto results(const Pack<Element, VECTOR>& elements, Ends<State> ends) {
    return in_order(results_of<R, EXCLUSIVE>(elements, ends));
  }

  // A fold that can escape its range is first taken in haste. Whatever is not finite on the way stays so to the end of
  // some step, and otherwise care would have changed no bit.
  template <class F = R, class TermsOf, class FactorsOf>
  __forceinline__ TileSteps steps_of(const Run<OPERANDS>& run, Crew crew, TermsOf terms_of, FactorsOf factors_of) const {
    if constexpr (F::ESCAPES) {
      const auto hasty = pack_of<DEPTH>([&](int k) { return F::hasty_step_of(elements<0>(terms_of(k), factors_of(k), run.span(k))); });
      const TileSteps steps = scan_steps(hasty, crew, [](typename F::Step earlier, Step later) { return earlier.template then<false>(later); });
      bool is_finite = true;
      UNROLLED for (int k = 0; k < DEPTH; k++) is_finite &= static_cast<const typename F::Step&>(steps.own[k]).is_finite();
      if (__builtin_expect(TEAM == Team::Lanes ? __all_sync(ALL_LANES, is_finite) : __syncthreads_and(is_finite), 1)) return steps;
      // The vectors are read again, or they would stay unpacked in registers.
      asm volatile("" ::: "memory");
    }
    const auto own = pack_of<DEPTH>([&](int k) { return F::step_of(elements<F::ESCAPES ? 2 : 0>(terms_of(k), factors_of(k), run.span(k))); });
    return scan_steps(own, crew, [](Step earlier, Step later) { return F::combine(earlier, later); });
  }

  // `ends_of(total)` must give the states at the ends of the tile.
  template <class EndsOf> __forceinline__ void scan_run(const Run<OPERANDS>& run, Crew crew, EndsOf ends_of) const {
    const auto term_line = rows.line<In, X_ACCESS>(x, run, X);
    const auto factor_line = rows.line<Factor, FACTOR_ACCESS>(recurrence.factors, run, FACTORS);
    Tile<In> terms{};
    Tile<Factor> factors{};
    if constexpr (PARKS) {
      TermStage::request<In>(term_line.first, run.count), Stage::request<Factor>(factor_line.first, run.count), Stage::await();
    } else {
      terms = load_tile(term_line, run.all());
      if constexpr (HAS_FACTORS) factors = load_tile(factor_line, run.all());
      if (PADS) pad_tile(terms, run, R::neutral<Compute<In>>());
    }
    const auto terms_of = [&](int k) {
      if constexpr (PARKS) {
        auto vector = TermStage::vector<In>(k);
        if (PADS) pad_vector(vector, run.span(k), R::neutral<Compute<In>>());
        return vector;
      } else {
        return terms[k];
      }
    };
    const auto factors_of = [&](int k) {
      if constexpr (PARKS) return Stage::vector<Factor>(k);
      else return factors[k];
    };

    const TileSteps scanned = steps_of(run, crew, terms_of, factors_of);
    const auto& steps = scanned.own;
    const auto& warps = scanned.warps;
    const Ends<State> tile = ends_of(warps.total);
    const auto state_after = [&](Step step) {
      return TEAM == Team::Grid ? within<R>(tile, step, warps.total) : from_start(tile.before, step);
    };

    // Each vector starts from the very state with which the one before it ends.
    Pack<Ends<State>, DEPTH> ends;
    State wrapped = TEAM == Team::Lanes ? tile.before : state_after(warps.before);
    const int lane = threadIdx.x % LANES;
    UNROLLED for (int turn = 0; turn < DEPTH; turn++) {
      const int k = in_order(turn, DEPTH);
      const State after = state_after(steps[k]), passed = from_lane<LANES>(after, REVERSE ? lane + 1 : lane - 1);
      ends[k] = {either(lane == in_order(0, LANES), wrapped, passed), after}, wrapped = passed;
    }
    const auto result = [&](int k) { return results(elements<1>(terms_of(k), factors_of(k), run.span(k)), ends[k]); };
    const auto line = rows.line<Out, OUT_ACCESS>(out, run, OUT);
    if constexpr (OUT_ACCESS == Access::Aligned && Stage::UNITS<Out> > 1 && LANES > 1) Stage::store<Out>(line.first, run.count, result);
    else store_tile(line, run, result);
  }
};
