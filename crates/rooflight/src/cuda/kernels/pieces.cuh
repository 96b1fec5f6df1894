// Who takes which rows, where a strip of COLUMNS lines is cut into segments. A whole line is one segment.
//
// A segment is cut into pieces of LAYERS groups of DEPTH rows, counted from its own first row, and that alone fixes
// its bits. Block t of a strip takes the pieces that start in the PIECE rows from t * PIECE on, and its layer j takes
// the groups that start in the DEPTH rows from j * DEPTH on. A thread is one column of a layer.
#pragma once
#include "offsets.cuh"

constexpr int LAYERS = THREADS / COLUMNS, PIECE = LAYERS * DEPTH;

// The segments in the order in which they are visited. If they are MIRRORED, both they and the rows count from the end.
struct Cuts {
  Segments<Offset> segments;

  i64 entry(Index number) const { return MIRRORED ? segments.length - segments.entry(segments.count - number) : segments.entry(number); }
  Index unmirrored(Index segment) const { return MIRRORED ? segments.count - 1 - segment : segment; }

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

  int row_of(const Cuts& cuts, Index segment) const { return max(min(cuts.entry(segment) - first, i64(rows)), 0ll); }
  int end_of(const Cuts& cuts, Index segment) const { return segment == closing ? rows + goes_on : row_of(cuts, segment + 1); }

  // The part with this row, which is of segment `low` or a later one.
  __forceinline__ Part part_at(const Cuts& cuts, int row, Index low) const {
    for (Index high = closing; low < high;) {
      const Index middle = high - (high - low) / 2;
      if (row_of(cuts, middle) <= row) low = middle;
      else high = middle - 1;
    }
    return {low == opening ? 0 : min(row_of(cuts, low), row), max(end_of(cuts, low), row + 1), low};
  }

  __forceinline__ Part part_after(const Cuts& cuts, Part part) const {
    Part next{part.end, 0, min(Index(part.segment + 1), closing)};
    next.end = end_of(cuts, next.segment);
    if (next.end > next.start) return next;
    const Part found = part_at(cuts, next.start, next.segment);
    return {next.start, found.end, found.segment};
  }
};

// Calls `take(turn)` once or twice for the pieces of block `tile`, or not at all. One that goes on comes first.
template <class Take> __forceinline__ void for_turns(const Cuts& cuts, u32 tile, Take take) {
  const i64 height = cuts.segments.length, first = i64(tile) * PIECE, end = min(first + PIECE, height);
  if constexpr (!SEGMENTED) {
    take(Turn{first, int(end - first), LEVELS ? tile : 0, LEVELS && end < height});
  } else if (first < height) {
    __shared__ Found edges[2];
    if (const u32 edge = (THREADS - 1 - threadIdx.x) / WARP; edge < 2) {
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
      const bool splits = to - from > PIECE;
      if (splits) (is_second ? to : from) = closing.start;
      if (from == to) return;
      const u32 piece = from < opening.end ? pieces_before(first, opening) : 0;
      take(Turn{from, int(to - from), piece, !is_second && to < closing.end, from < closing.start ? opening.number : closing.number, closing.number});
      if (is_second || !splits) return;
      __syncthreads();
    }
  }
}

// The groups of a turn, by layer. A barrier must follow its making.
class Groups {
  const Cuts& cuts;
  const Turn& turn;

  static Part* table() {
    __shared__ Part parts[SEGMENTED ? LAYERS : 1];
    return parts;
  }

 public:
  __forceinline__ Groups(const Cuts& cuts, const Turn& turn) : cuts(cuts), turn(turn) {
    if (SEGMENTED && threadIdx.x < layers())
      table()[threadIdx.x] = turn.part_at(cuts, min(int(threadIdx.x + 1) * DEPTH, turn.rows) - 1, turn.opening);
  }

  // Of those that have rows.
  int layers() const { return (turn.rows + DEPTH - 1) / DEPTH; }

  // That of the layer's last row, and so of its last group.
  Part last_part(int layer) const { return SEGMENTED ? table()[layer] : Part{0, turn.rows + turn.goes_on, 0}; }

  // Where the group of this part would start in the layer.
  static int start_in(int layer, Part part) { return layer * DEPTH + u32(part.start) % DEPTH; }

  // Calls `visit(row, count, part)` for each of the layer's groups.
  template <class Visit> __forceinline__ void of_layer(int layer, Visit visit) const {
    if (layer >= layers()) return;
    if constexpr (!SEGMENTED) {
      visit(layer * DEPTH, min(turn.rows - layer * DEPTH, DEPTH), last_part(layer));
    } else {
      Part part = layer ? last_part(layer - 1) : Part{0, 0, turn.opening - 1};
#pragma unroll 1
      for (int row = min(start_in(layer, part), part.end); row < min((layer + 1) * DEPTH, turn.rows);) {
        if (row == part.end) part = turn.part_after(cuts, part);
        const int count = min(part.end - row, DEPTH);
        visit(row, count, part);
        row += count;
      }
    }
  }
};
