// Who takes which rows, where a strip of COLUMNS lines is cut into segments. A whole line is one segment.
//
// A segment is cut into pieces of LAYERS groups of DEPTH rows, counted from its own first row, and that alone fixes
// its bits. Block t of a strip takes the pieces that start in the PIECE rows from t * PIECE on, and its layer j takes
// the groups that start in the DEPTH rows from j * DEPTH on. Segments of one group are dealt to the layers in turn
// instead, so that their offsets are read in order. A thread is one column of a layer.
#pragma once
#include "offsets.cuh"

constexpr int LAYERS = BLOCK / COLUMNS, PIECE = LAYERS * DEPTH;

// The segments in the order in which they are visited. If they are MIRRORED, both they and the rows count from the end.
struct Cuts {
  Segments<Offset> segments;

  const Offset* entry(Index number) const { return segments.offsets + (MIRRORED ? Index(segments.count) - number : number) * segments.stride; }
  Index unmirrored(Index segment) const { return MIRRORED ? segments.count - 1 - segment : segment; }

  // Anything, if the offsets are invalid.
  u64 start(Index segment) const { return MIRRORED ? segments.length - u64(*entry(segment)) : u64(*entry(segment)); }

  __forceinline__ Found around(i64 row) const {
    if constexpr (!MIRRORED) return segments.around(row);
    const Found found = segments.around(segments.length - 1 - row);
    return {segments.length - found.end, segments.length - found.start, unmirrored(found.number)};
  }
};

// What a turn has of a segment, in its own rows. One that goes on past the turn ends a row after it.
struct Part {
  int start, end;
  Index segment;
};

// The rows that a block holds at once, which are whole pieces.
struct Turn {
  i64 first;
  int rows;
  u32 piece;     // The number of the first within its segment.
  bool goes_on;  // Whether a later block has more of the segment. Then the turn is one full piece.
  Index opening, closing;  // Its parts are among these segments.

  bool resumes(Part part) const { return piece && part.start == 0; }
};

// Calls `take(turn)` once or twice for the pieces of block `tile`, or not at all. One that goes on comes first.
template <class Take> __forceinline__ void for_turns(const Cuts& cuts, u32 tile, Take take) {
  const i64 height = cuts.segments.length, first = i64(tile) * PIECE, end = min(first + PIECE, height);
  if constexpr (!SEGMENTED) {
    take(Turn{first, int(end - first), LEVELS ? tile : 0, LEVELS && end < height});
  } else if (first < height) {
    __shared__ Found edges[2];
    if (const u32 edge = (BLOCK - 1 - threadIdx.x) / WARP; edge < 2) {
      const Found found = cuts.around(edge ? end - 1 : first);
      if (threadIdx.x % WARP == 0) edges[edge] = found;
    }
    __syncthreads();
    const auto pieces_before = [](i64 row, Found found) { return u32((Index(row - found.start) + (PIECE - 1)) / PIECE); };
    const auto next_piece = [&](i64 row, Found found) { return min(found.start + i64(pieces_before(row, found)) * PIECE, found.end); };
#pragma unroll 1
    for (bool is_second = false;; is_second = true) {
      const Found opening = edges[0], closing = edges[1];
      i64 from = next_piece(first, opening), to = next_piece(end, closing);
      // A last segment of one group needs no layer of its own, only room.
      const bool splits = to - from > PIECE + (closing.end - closing.start <= DEPTH ? SLACK : 0);
      if (splits) (is_second ? to : from) = closing.start;
      if (from == to) return;
      const u32 piece = from < opening.end ? pieces_before(first, opening) : 0;
      take(Turn{from, int(to - from), piece, !is_second && to < closing.end, from < closing.start ? opening.number : closing.number, closing.number});
      if (is_second || !splits) return;
      __syncthreads();
    }
  }
}
