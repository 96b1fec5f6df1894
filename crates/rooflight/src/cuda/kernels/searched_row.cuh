// A row whose vectors may be taken in any order. So a dense one is read in aligned vectors, wherever it starts: the
// element with index i is at the position `lead + i`.
#pragma once
#include "memory.cuh"
#include "space.cuh"

class SearchedRow {
  using Given = Line<In, X_ACCESS, VECTOR>;
  static constexpr Access ACCESS = Given::DENSE ? Access::Aligned : X_ACCESS;
  Line<In, ACCESS, VECTOR> vectors;

 public:
  int lead;
  // The position after its last element.
  Index end;

  SearchedRow(const Given& line, Index length) : vectors(line.first, -line.lead(), line.step), lead(line.lead()), end(lead + length) {}

  // Of the vector at a position, which is no further than a tile past the end.
  Span span(Index at) const { return {at == 0 ? lead : 0, WIDE ? Span::of(at, end).to : int(end - at)}; }

  bool covers(Index at, Index count) const { return at >= lead && at + count <= end; }

  // Asks L2 for the vector at a position.
  void prefetch(Index at) const {
    if (ACCESS == Access::Aligned && at < end) asm volatile("prefetch.global.L2 [%0];" ::"l"(vectors.first + at));
  }

  // From a position on.
  Line<In, ACCESS, VECTOR> from(Index at) const { return {vectors.first, i64(at) * vectors.step, vectors.step}; }
};
