// Scans of segments so short that a warp takes several at once, with a lane for each vector. The order of
// combination is that of scan_runs.cuh.
#pragma once
#include "scan_pieces.cuh"

constexpr int LONGEST_PACKED = WARP * VECTOR;

inline int vectors_in(int count) { return (count + VECTOR - 1) / VECTOR; }

// This lane has the vector at `place` of a piece, whose other vectors are in the lanes beside it.
__forceinline__ void scan_vectors(const RowScan& scan, const Piece& piece, int place) {
  const auto offsets = piece.offsets_of(scan, place * VECTOR);
  const i64* steps = scan.rows.steps;
  const Span span{0, piece.count - place * VECTOR};
  auto values = Line<In, X_ACCESS, VECTOR>(scan.x, offsets[X], steps[X]).raw(0, span);
  Raw<Factor, VECTOR> factors{};
  if (HAS_FACTORS) factors = Line<Factor, FACTOR_ACCESS, VECTOR>(scan.recurrence.factors, offsets[scan.FACTORS], steps[scan.FACTORS]).raw(0, span);
  if (PADS) pad_vector(values, span, R::neutral<Compute<In>>());
  const auto elements = scan.elements<0>(values, factors, span);

  const int lane = threadIdx.x % WARP, vectors = vectors_in(piece.count);
  Step step = R::step_of(elements);
  UNROLLED for (int size = 1; size < WARP; size *= 2) {
    const int source = end_of_earlier<REVERSE>(place, size);
    const Step earlier = from_lane(step, lane - place + source);
    if (is_later<REVERSE>(place, size) && source < vectors) step = R::combine(earlier, step);
  }
  const State after = from_start(piece.start, step), passed = from_lane(after, REVERSE ? lane + 1 : lane - 1);
  const Ends<State> ends{either(place == in_order(0, vectors), piece.start, passed), after};
  Line<Out, Access::Strided, VECTOR>(scan.out, offsets[OUT], steps[OUT]).store(0, span, scan.results(elements, ends));
}

// Each lane brings a whole segment of up to LONGEST_PACKED elements. At each turn the warp takes as many as fit.
__forceinline__ void scan_packed(const RowScan& scan, const Piece& own) {
  const int own_end = warp_inclusive_scan(Sum{}, vectors_in(own.count)), all = from_lane(own_end, WARP - 1);
  for (int done = 0; done < all;) {
    const int vector = done + threadIdx.x % WARP;
    int owner = 0;
    UNROLLED for (int half = WARP / 2; half; half /= 2) owner += from_lane(own_end, owner + half - 1) <= vector ? half : 0;
    const int end = from_lane(own_end, owner), count = from_lane(own.count, owner);
    const bool fits = vector < end && end <= done + WARP;
    done += __popc(__ballot_sync(ALL_LANES, fits));

    Piece piece{own.offsets, LINEAR ? from_lane(own.start, owner) : R::start(), fits ? count : 0};
    UNROLLED for (int i = 0; i < min(OPERANDS, INITIAL); i++) piece.offsets[i] = from_lane(own.offsets[i], owner);
    scan_vectors(scan, piece, fits ? vector - end + vectors_in(count) : 0);
  }
}
