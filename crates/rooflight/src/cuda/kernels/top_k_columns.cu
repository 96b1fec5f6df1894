// The best few of columns. A block is a strip of blockDim.x lines by a chunk of rows, which its layers take in turn.
//
// Each thread keeps a sorted list. What beats its last entry waits in a queue, so that the lanes of a warp sort theirs
// together, and seldom. The layers' lists merge in shared memory, and the chunks' in a tree in scratch.
#include "candidates.cuh"
#include "chosen.cuh"
#include "grid.cuh"
#include "sorting.cuh"

struct Params {
  Operands operands;
  u64 k, chunk_length, chunks;
  Divisor strips;
  u64 radix;
  MergeTrees trees;  // A node has a list for each line of a strip.
};

constexpr int BATCH = 8, LOADS = sizeof(In) > 4 ? BATCH : 2 * BATCH;
using List = Pack<Candidate, KEPT>;

__shared__ Candidate queues[2 * BATCH - 1][BLOCK];

inline u32 own_thread() { return threadIdx.y * blockDim.x + threadIdx.x; }

// The better of each pair of opposites are the best of both, and need only a bitonic merge.
template <class T, int N> __forceinline__ void take_in(Pack<T, KEPT>& best, const Pack<T, N>& sorted) {
  UNROLLED for (int i = 0; i < N; i++) {
    T other = sorted[i];
    order(best[KEPT - 1 - i], other);
  }
  UNROLLED for (int half = KEPT / 2; half; half /= 2) {
    UNROLLED for (int i = 0; i < KEPT; i++)
      if (!(i & half)) order(best[i], best[i + half]);
  }
}

// A thread's own list numbers the elements of its share, and has each as an Entry.
struct WholeEntries {
  using Entry = Candidate;
  static Entry last() { return Candidate::last(); }
  static Entry of(Grade grade, Index number) { return Candidate::of(grade, number); }
  // A later element loses a tie, but not to what pads the list.
  static bool beats(Entry later, Entry kept) { return (later.grade() < kept.grade()) | (kept.index() == ~Index(0)); }
  static Candidate candidate(Entry entry) { return entry; }
};

// A half's grade leaves room in its word for the number, and words sort in a third of the instructions.
struct PackedEntries {
  using Entry = u32;
  static constexpr u32 NUMBERS = (1u << DROPPED_BITS) - 1;
  static Entry last() { return ~0u; }
  static Entry of(Grade grade, Index number) { return u32(grade << DROPPED_BITS) + u32(number); }
  static bool beats(Entry later, Entry kept) { return later < kept; }
  static Candidate candidate(Entry entry) {
    return entry == last() ? Candidate::last() : Candidate::of(ASCENDING ? ~(~entry >> DROPPED_BITS) : entry >> DROPPED_BITS, entry & NUMBERS);
  }
};

using Entries = Either<is_half<In>, PackedEntries, WholeEntries>;
static_assert(!is_half<In> || LONGEST_PACKED < PackedEntries::NUMBERS);

__forceinline__ List best_of_share(const Line<In, X_ACCESS, 1>& line, Index first, Index end) {
  using Entry = Entries::Entry;
  auto best = splat<KEPT>(Entries::last());
  // The queue's length counts bytes, which spares each element two instructions.
  constexpr int PITCH = BLOCK * sizeof(Entry);
  char* const queue = (char*)(pinned((Entry*)queues) + own_thread());
  int queued = 0;
  const auto drain = [&] {
    const int from = max(queued - BATCH * PITCH, 0);
    auto batch = pack_of<BATCH>([&](int i) { return i * PITCH < queued - from ? *(Entry*)(queue + from + i * PITCH) : Entries::last(); });
    sort(batch), take_in(best, batch), queued = from;
  };
  const u32 layers = blockDim.y;
  Cursor<const Bits<In>> cursor{line.first + i64(first + threadIdx.y) * line.step, layers * line.step};
  const auto take = [&](Index done, int rows) {
    const auto values = pack_of<LOADS>([&](int i) -> Bits<In> {
      const auto* at = cursor.next();
      return i < rows ? *at : 0;
    });
    UNROLLED for (int i = 0; i < LOADS; i++) {
      const Entry entry = Entries::of(grade_of(value_of<In>(values[i])), done + i);
      *(Entry*)(queue + queued) = entry;
      if (Entries::beats(entry, best[KEPT - 1]) & (i < rows)) queued += PITCH;
      if (i % BATCH == BATCH - 1 && __any_sync(ALL_LANES, queued >= BATCH * PITCH)) drain();
    }
  };
  Index done = 0, left = end - first;
#pragma unroll 1
  for (; left >= LOADS * layers; left -= LOADS * layers, done += LOADS) take(done, LOADS);
  if (left) take(done, u32(left) + layers - 1 - threadIdx.y >> __ffs(layers) - 1);
  if (__any_sync(ALL_LANES, queued)) drain();
  return each([&](Entry entry) {
    const Candidate own = Entries::candidate(entry);
    return Candidate::of(own.grade(), own.index() == ~Index(0) ? own.index() : first + threadIdx.y + own.index() * layers);
  }, best);
}

// Leaves the best of all the layers in the first.
__forceinline__ void across_layers(List& best) {
  Candidate* const posts = &queues[0][0];
#pragma unroll 1
  for (u32 half = BLOCK / 2; half >= blockDim.x; half /= 2) {
    __syncthreads();
    UNROLLED for (int i = 0; i < KEPT; i++)
      if (own_thread() - half < half) posts[i * BLOCK / 2 + own_thread() - half] = best[i];
    __syncthreads();
    if (own_thread() < half) take_in(best, pack_of<KEPT>([&](int i) { return posts[i * BLOCK / 2 + own_thread()]; }));
  }
}

KERNEL(BLOCK, RESIDENT) {
  Index node = blockIdx.x;
  const Index strip = p.strips.divide(node), row = strip * blockDim.x + threadIdx.x, rows = p.operands.rows.count;
  const auto offsets = p.operands.offsets(min(row, rows - 1));
  const Index first = node * Index(p.chunk_length);
  List best = best_of_share(p.operands.line(offsets), first, min(first + Index(p.chunk_length), Index(p.operands.length)));

  // The last of each node's children to arrive merges them and goes up.
  const u32 radix = p.radix;
  u64 level = strip * p.trees.nodes;
#pragma unroll 1
  for (u32 width = p.chunks; across_layers(best), width > 1; level += width, node /= radix, width = (width + radix - 1) / radix) {
    const auto entry = [&](u32 node, int i) { return (Candidate*)p.trees.states + ((level + node) * KEPT + i) * blockDim.x + threadIdx.x; };
    const u32 eldest = node / radix * radix, siblings = min(width - eldest, radix);
    UNROLLED for (int i = 0; i < KEPT; i++)
      if (threadIdx.y == 0) *entry(node, i) = best[i];
    __syncthreads();
    if (!__syncthreads_or(own_thread() == 0 && arrives_last(p.trees.counters + level + width + node / radix, siblings))) return;
    best = splat<KEPT>(Candidate::last());
#pragma unroll 1
    for (u32 sibling = threadIdx.y; sibling < siblings; sibling += blockDim.y)
      take_in(best, pack_of<KEPT>([&](int i) { return *entry(eldest + sibling, i); }));
  }
  if (threadIdx.y || row >= rows) return;
  UNROLLED for (int rank = 0; rank < KEPT; rank++)
    if (rank < u32(p.k)) p.operands.choose(offsets, rank, best[rank].grade(), best[rank].index());
}
