// The offsets that cut a line into segments. Nobody has checked them, so every one that is read is brought into the line.
#pragma once
#include "space.cuh"
#include "warp.cuh"

struct Segment {
  i64 start, length;
};

struct Found {
  i64 start, end;
  Index number;
};

template <class T> struct Segments {
  const T* offsets;
  i64 stride;
  u64 count;
  i64 length;  // Of the line.

  // Of `count + 1`.
  i64 entry(Index number) const { return max(min(i64(offsets[number * stride]), length), 0ll); }

  Segment operator[](Index segment) const {
    const i64 start = entry(segment);
    return {start, max(entry(segment + 1) - start, 0ll)};
  }

  // The last segment for which `holds(segment, start)`, if that is true of the first few and of no others. A whole warp
  // searches together. Whatever the offsets are, it ends with some segment.
  template <class Holds> __forceinline__ Index last_where(Holds holds) const {
    Index first = 0;
    for (Index width = count; width > 1;) {
      const Index apart = (width + WARP - 1) / WARP, probe = (threadIdx.x % WARP + 1) * apart;
      const Index skipped = __popc(__ballot_sync(ALL_LANES, probe < width && holds(first + probe, entry(first + probe)))) * apart;
      first += skipped, width = min(apart, width - skipped);
    }
    return first;
  }

  // The segment with an element, by a whole warp. Its bounds are the nearest entries that the search met. So even
  // invalid offsets part the line into stretches on which all who search agree, and nobody waits for a block in vain.
  __forceinline__ Found around(i64 position) const {
    i64 start = 0, end = length;
    const Index number = last_where([&](Index, i64 entry) {
      if (entry <= position) start = max(start, entry);
      else end = min(end, entry);
      return entry <= position;
    });
    return {warp_reduce([](i64 a, i64 b) { return max(a, b); }, start), warp_reduce([](i64 a, i64 b) { return min(a, b); }, end), number};
  }
};
