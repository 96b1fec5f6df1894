// Which groups of a turn each layer takes: see pieces.cuh.
#pragma once
#include "pieces.cuh"

// The whole block makes it, and a barrier must follow.
class Groups {
  const Cuts& cuts;
  const Turn& turn;

  static Part* table() {
    __shared__ Part parts[SEGMENTED ? LAYERS : 1];
    return parts;
  }

  // The first rows of the segments after the opening one, as far as there is room.
  static u16* entries() {
    static_assert(PIECE + SLACK < 1 << 16);
    __shared__ u16 rows[SEGMENTED ? ENTRIES : 1];
    return rows;
  }

  int read_row(Index segment) const {
    const u64 row = cuts.start(segment) - turn.first;
    return i64(row) < 0 ? 0 : row < turn.rows ? int(row) : turn.rows;
  }

  __forceinline__ void read_entries() const {
    constexpr int BATCH = ENTRIES < 10 * BLOCK ? ENTRIES / BLOCK + 1 : 10;
    const u32 count = min(turn.closing - turn.opening, Index(ENTRIES));
#pragma unroll 1
    for (u32 first = threadIdx.x; first < count; first += BATCH * BLOCK) {
      const auto rows = pack_of<BATCH>([&](int k) { return read_row(turn.opening + 1 + min(first + k * BLOCK, count - 1)); });
      UNROLLED for (int k = 0; k < BATCH; k++) if (first + k * BLOCK < count) entries()[first + k * BLOCK] = rows[k];
    }
  }

  int row_of(Index segment) const {
    const Index place = segment - turn.opening - 1;
    return place < ENTRIES ? entries()[place] : read_row(segment);
  }
  int start_of(Index segment) const { return segment == turn.opening ? 0 : row_of(segment); }
  int end_of(Index segment) const { return segment == turn.closing ? turn.rows + turn.goes_on : row_of(segment + 1); }

  // The part with this row, which is of segment `low` or a later one.
  __forceinline__ Part part_at(int row, Index low) const {
    for (Index high = turn.closing; low < high;) {
      const Index middle = high - (high - low) / 2;
      if (row_of(middle) <= row) low = middle;
      else high = middle - 1;
    }
    return {min(start_of(low), row), max(end_of(low), row + 1), low};
  }

  // The layer's next segment of one group, from `segment` on, which is moved past it. There is none if it has no rows.
  __forceinline__ Part next_short(Index& segment) const {
    constexpr int PATIENCE = 8;
    for (int empty = 0; segment <= turn.closing;) {
      const Part part{start_of(segment), end_of(segment), segment};
      segment += LAYERS;
      if (part.start < part.end) {
        if (part.end - part.start <= DEPTH && !turn.resumes(part)) return part;
      } else if (++empty % PATIENCE == 0 && segment < turn.closing) {
        // Any number of empty ones may lie at one row.
        segment += (part_at(part.start, segment).segment - segment) / LAYERS * LAYERS;
      }
    }
    return {};
  }

 public:
  __forceinline__ Groups(const Cuts& cuts, const Turn& turn) : cuts(cuts), turn(turn) {
    if constexpr (!SEGMENTED) return;
    if (turn.opening < turn.closing) read_entries(), __syncthreads();
    if (threadIdx.x < layers()) table()[threadIdx.x] = part_at(min(int(threadIdx.x + 1) * DEPTH, turn.rows) - 1, turn.opening);
  }

  // Of those that have rows.
  int layers() const { return min((turn.rows + DEPTH - 1) / DEPTH, LAYERS); }

  // That of the layer's last row, and so of its last group.
  Part last_part(int layer) const { return SEGMENTED ? table()[layer] : Part{0, turn.rows + turn.goes_on, 0}; }

  // Where the group of this part would start in the layer.
  static int start_in(int layer, Part part) { return layer * DEPTH + u32(part.start) % DEPTH; }

  // Calls `visit(row, count, part)` for each of the layer's groups.
  template <class Visit> __forceinline__ void of_layer(int layer, Visit visit) const {
    if constexpr (!SEGMENTED) {
      if (layer < layers()) visit(layer * DEPTH, min(turn.rows - layer * DEPTH, DEPTH), last_part(layer));
    } else if (layer < LAYERS) {
      // Of the longer segments, one may go on from above and one may start.
      Part above{}, own{};
      if (layer < layers()) {
        if (layer || turn.piece) above = layer ? last_part(layer - 1) : Part{0, end_of(turn.opening), turn.opening};
        own = last_part(layer);
      }
      bool has_above = start_in(layer, above) < above.end;
      bool has_own = own.start >= layer * DEPTH && own.end - own.start > DEPTH && !turn.resumes(own);
      // One loop, so that there is one copy of the visit, and lanes that have different kinds take them together.
#pragma unroll 1
      for (Index segment = turn.opening + layer;; has_own &= has_above, has_above = false) {
        Part part = own;
        if (has_above) part = above;
        else if (!has_own) part = next_short(segment);
        if (!part.end) return;
        const int row = has_above ? start_in(layer, part) : part.start;
        visit(row, min(part.end - row, DEPTH), part);
      }
    }
  }
};
