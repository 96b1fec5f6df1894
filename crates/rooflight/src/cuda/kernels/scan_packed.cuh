// Scans of segments so short that a warp takes several at once. The order of combination is that of scan_runs.cuh.
#pragma once
#include "scan_pieces.cuh"

// A lane's share of a segment: neighbouring vectors, if one would not repay the work of finding it.
constexpr int SHARED_VECTORS = VECTOR < 8 ? 2 : 1, SHARE = SHARED_VECTORS * VECTOR, LONGEST_PACKED = WARP * SHARE;

inline int shares_in(int count) { return (count + SHARE - 1) / SHARE; }

// This lane has the share at `place` of a piece, whose other shares are in the lanes beside it.
__forceinline__ void scan_share(const RowScan& scan, const Piece& piece, int place) {
  constexpr int FIRST = in_order(0, SHARED_VECTORS), LAST = SHARED_VECTORS - 1 - FIRST;
  const auto offsets = piece.offsets_of(scan, place * SHARE);
  const i64* strides = scan.rows.steps;
  const auto span = [&](int k) { return Span{0, piece.count - place * SHARE - k * VECTOR}; };
  const Line<In, X_ACCESS, VECTOR> x(scan.x, offsets[X], strides[X]);
  const Line<Factor, FACTOR_ACCESS, VECTOR> a(scan.recurrence.factors, offsets[scan.FACTORS], strides[scan.FACTORS]);
  auto values = pack_of<SHARED_VECTORS>([&](int k) { return x.raw(k * VECTOR, span(k)); });
  const auto elements = pack_of<SHARED_VECTORS>([&](int k) {
    const auto factors = HAS_FACTORS ? a.raw(k * VECTOR, span(k)) : Raw<Factor, VECTOR>{};
    if (PADS) pad_vector(values[k], span(k), R::neutral<Compute<In>>());
    return scan.elements<0>(values[k], factors, span(k));
  });

  auto steps = each([](const auto& vector) { return R::step_of(vector); }, elements);
  if (FIRST != LAST) steps[LAST] = R::combine(steps[FIRST], steps[LAST]);
  const int lane = threadIdx.x % WARP, shares = shares_in(piece.count);
  static_assert(SHARED_VECTORS * WARP <= Affine::TAME_STEPS);
  combining<R>(steps, [&](auto combine) {
    UNROLLED for (int size = 1; size < WARP; size *= 2) {
      const int source = end_of_earlier<REVERSE>(place, size);
      const Step earlier = from_lane(steps[LAST], lane - place + source);
      if (is_later<REVERSE>(place, size) && source < shares) steps = each([&](Step step) { return combine(earlier, step); }, steps);
    }
  });

  const auto after = each([&](Step step) { return from_start(piece.start, step); }, steps);
  const State before = either(place == in_order(0, shares), piece.start, from_lane(after[LAST], REVERSE ? lane + 1 : lane - 1));
  const Line<Out, Access::Strided, VECTOR> out(scan.out, offsets[OUT], strides[OUT]);
  UNROLLED for (int k = 0; k < SHARED_VECTORS; k++)
    out.store(k * VECTOR, span(k), scan.results(elements[k], {k == FIRST ? before : after[FIRST], after[k]}));
}

// Each lane brings a whole segment of up to LONGEST_PACKED elements. At each turn the warp takes as many as fit.
__forceinline__ void scan_packed(const RowScan& scan, const Piece& own) {
  const int own_end = warp_inclusive_scan(Sum{}, shares_in(own.count)), all = from_lane(own_end, WARP - 1);
  for (int done = 0; done < all;) {
    const int share = done + threadIdx.x % WARP;
    int owner = 0;
    UNROLLED for (int half = WARP / 2; half; half /= 2) owner += from_lane(own_end, owner + half - 1) <= share ? half : 0;
    const int end = from_lane(own_end, owner), count = from_lane(own.count, owner);
    const bool fits = share < end && end <= done + WARP;
    done += __popc(__ballot_sync(ALL_LANES, fits));

    Piece piece{own.offsets, LINEAR ? from_lane(own.start, owner) : R::start(), fits ? count : 0};
    UNROLLED for (int i = 0; i < min(OPERANDS, INITIAL); i++) piece.offsets[i] = from_lane(own.offsets[i], owner);
    scan_share(scan, piece, fits ? share - end + shares_in(count) : 0);
  }
}
