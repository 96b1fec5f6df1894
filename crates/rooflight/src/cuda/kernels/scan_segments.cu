// Scans along rows that are cut into segments, in one pass, with the bits that scan_rows.cu gives each by itself.
// See scan_pieces.cuh for who owns what. Warps scan the short pieces as they come upon them, and list the others for
// the whole block.
#include "lookback.cuh"
#include "scan_packed.cuh"

struct Params {
  RowScan scan;
  Packing packing;
  f64 density;  // The share of places that are elements.
  Chains chains;
};

// The piece that a later block waits for comes first. Then comes one that only waits, and then the rest in any order.
struct List {
  static constexpr int POSTING = 0, WAITING = 1, CHAINED = 2, ROOM = CHAINED + TILE / LONGEST_PACKED + 1;
  Piece pieces[ROOM];
  int length;

  int runs(int entry) const { return runs_in(pieces[entry].count); }
};

// Memory works while the block searches: one thread asks for its elements, as if the segments were evenly spread.
__forceinline__ void prefetch(const Params& p, Index from) {
  if (ARCH < 90 || threadIdx.x) return;
  Index row = from;
  const i64 at = p.packing.places_in_row.divide(row) * p.density;
  const int count = min(p.scan.rows.length - at, i64(TILE));
  if (count > 0) p.scan.prefetch(Piece{p.scan.rows.space.locate(row).offsets}.offsets_of(p.scan, at), count);
}

// Offsets that are not valid may leave pieces out, but cannot give two the same entry, or the block endless work.
__forceinline__ void sort_pieces(const Params& p, Index from, List& list) {
  const Index first = p.packing.segment_at(from), last = min(max(p.packing.segment_at(from + TILE - 1), first), first + TILE);
  const int count = last - first + 1, batch = min((count + WARPS - 1) / WARPS, WARP), lane = threadIdx.x % WARP;
#pragma unroll 1
  for (int done = warp_number() * batch; done < count; done += WARPS * batch) {
    const Index segment = first + done + lane;
    Piece piece{};
    if (lane < batch && segment <= last) piece = p.packing.piece(p.scan, segment, from);
    const bool posts = piece.goes_on && segment == (REVERSE ? first : last), waits = piece.tile && segment == (REVERSE ? last : first);
    if (piece.count > (posts || waits ? 0 : LONGEST_PACKED)) {
      const int entry = posts ? List::POSTING : waits ? List::WAITING : atomicAdd(&list.length, 1);
      if (!waits) piece.tile = 0;
      if (entry < List::ROOM) list.pieces[entry] = piece;
      piece.count = 0;
    }
    scan_packed(p.scan, piece);
  }
}

KERNEL(THREADS, RESIDENT) {
  __shared__ List list;
  // A warp may be a round ahead of another.
  __shared__ Step totals[2][WARPS];
  if (threadIdx.x == 0) list.pieces[List::POSTING].count = list.pieces[List::WAITING].count = 0, list.length = List::CHAINED;
  const Ticket ticket = p.chains.take_ticket();
  const Index from = Index(in_order(ticket.number, gridDim.x)) * TILE;
  prefetch(p, from);
  sort_pieces(p, from, list);
  __syncthreads();
  // Every block posts, since offsets that are not valid can make the next one expect it to.
  if (!list.runs(List::POSTING)) p.chains.through_window<R>(ticket, 0, R::identity(), R::start());

  const int length = min(list.length, List::ROOM), warp = warp_number();
#pragma unroll 1
  for (int next = 0, round = 0; next < length;) {
    // A piece of a chain has the block to itself. Others share it, as far as their runs fit.
    int entry = next;
    Crew crew{0, WARPS, warp, totals[round % 2]};
    if (next >= List::CHAINED) {
      for (int used = 0; next < length && used + list.runs(next) <= WARPS; used += list.runs(next++))
        if (warp >= used) entry = next, crew.first = used, crew.count = list.runs(next), crew.place = warp - used;
    } else if (!list.runs(next++)) {
      continue;
    }
    round++;
    const Piece& piece = list.pieces[entry];
    const int at = crew.place * RUN;
    const Run<OPERANDS> run{0, 0, at, min(max(piece.count - at, 0), RUN), piece.offsets_of(p.scan, at)};
    p.scan.scan_run(run, crew, [&](Step total) {
      return p.chains.through_window<R>(ticket, piece.tile, total, piece.start, entry == List::POSTING);
    });
  }
}
