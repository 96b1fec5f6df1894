// Which block scans what, where rows are cut into segments.
//
// A segment is cut into pieces of a tile, from its own first element. All rows are laid end to end, with a place for
// each element and one more for each segment, so that empty ones are shared out too. A block has a tile's length of
// places, and owns the pieces that start there. So a segment's pieces go to neighbouring blocks, and only a block's
// first and last segments can have others.
#pragma once
#include "offsets.cuh"
#include "scan_runs.cuh"

struct Piece {
  Pack<i64, OPERANDS> offsets;  // Of its first element.
  State start;                  // Of its segment.
  int count;                    // Of its elements, which may be none.
  u32 tile;                     // How many of its segment's pieces the scan visits before it.
  bool goes_on;                 // Whether it visits any after it.

  // Of the element `at`.
  __forceinline__ Pack<i64, OPERANDS> offsets_of(const RowScan& scan, i64 at) const {
    return pack_of<OPERANDS>([&](int i) { return offsets[i] + at * scan.rows.steps[i]; });
  }
};

// Segments are numbered through all the rows.
struct Packing {
  Segments<Offset> segments;
  Divisor segments_in_row, places_in_row;
  u64 places;

  // A whole warp finds it.
  __forceinline__ Index segment_at(Index place) const {
    Index row = min(place, Index(places - 1));
    const Index in_row = places_in_row.divide(row);
    return row * Index(segments.count) + segments.last_where([&](Index segment, i64 start) { return Index(start) + segment <= in_row; });
  }

  // The first piece of a segment that starts at the place `from` or later. Whatever the offsets are, it lies in its
  // row, and the pieces that the scan visits before it are no more than the blocks that it does.
  __forceinline__ Piece piece(const RowScan& scan, Index number, Index from) const {
    Index row = number;
    const Index own = segments_in_row.divide(row);
    const Segment segment = segments[own];
    const Index place = row * Index(places_in_row.value) + Index(segment.start) + own;
    const u32 before = place < from ? (from - place + TILE - 1) / TILE : 0;
    const i64 left = max(segment.length - i64(before) * TILE, 0ll);
    const u32 after = left ? u64(left - 1) / TILE : 0;

    const auto line = scan.rows.space.locate(row).offsets;
    Piece piece{line, scan.recurrence.start(line, own), int(min(left, i64(TILE))), REVERSE ? after : before, (REVERSE ? before : after) > 0};
    piece.offsets = piece.offsets_of(scan, segment.start + i64(before) * TILE);
    return piece;
  }
};
