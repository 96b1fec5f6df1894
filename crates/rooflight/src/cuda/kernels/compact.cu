// Compaction, in one pass. Each warp takes a run of vectors, of which lane l holds l, l + WARP and so on. It counts
// those of its elements that are not zero, learns from lookback.cuh how many came before, lines what it keeps up in
// shared memory, and stores that in whole vectors. Unless it WRITES, it only counts.
#include "lookback.cuh"
#include "memory.cuh"
#include "space.cuh"

struct Params {
  void *out, *tested, *values;
  i64* count;
  u64 size;
  i64 out_step;
  u64 magnitude, elements;
  Vectors<RANK, 3> vectors;
  Chains chains;
  u64 prefetch_distance;  // In vectors.
};

constexpr int WARPS = THREADS / WARP, RUN_VECTORS = WARP * DEPTH, OUT_VECTOR = VECTOR_BYTES / sizeof(Out);
// A warp's stores start on a cache line.
constexpr int LINE_ELEMENTS = 128 / sizeof(Out);

// A value, or a position within the run.
using Staged = Either<MOVES_VALUES, Out, u16>;
struct alignas(OUT_VECTOR * sizeof(Staged)) StagedVector : Pack<Staged, OUT_VECTOR> {};

// A bit for each element that is not zero.
__forceinline__ u32 nonzeros(const Raw<Tested, VECTOR>& raw, Tested magnitude, Span span) {
  u32 mask = 0;
  if constexpr (sizeof(Tested) == 1) {
    UNROLLED for (int i = 0; i < raw.WORDS; i++) {
      const u32 tops = ((raw.words[i] & 0x7f7f7f7f) + 0x7f7f7f7f | raw.words[i]) & 0x80808080;
      mask |= tops * 0x204081 >> 28 << 4 * i;
    }
  } else {
    UNROLLED for (int i = 0; i < VECTOR; i++) mask |= u32((raw.get(i) & magnitude) != 0) << i;
  }
  return mask & (1u << min(span.to, VECTOR)) - 1;
}

// The vectors of one warp, from number `first` on. Where there is only one line, they are found in 32 bits.
struct WarpRun {
  const Params& p;
  Index first, start;
  int length;

  struct Vector {
    Pack<i64, 3> offsets;
    i64 at;
    Span span;
    u32 place;  // Of its first element, within the run.

    template <class T, Access A> Raw<T, VECTOR> load(const Params& p, const void* origin, int operand) const {
      return Line<T, A, VECTOR>(origin, offsets[operand], p.vectors.steps[operand]).raw(at, span);
    }
  };

  __forceinline__ WarpRun(const Params& p, Index first)
      : p(p), first(first), start(position_of(first)), length(position_of(first + RUN_VECTORS) - start) {}

  // That of a vector's first element, or past the last vector the number of all elements.
  __forceinline__ Index position_of(Index number) const {
    if constexpr (RANK == 1) return min(number * VECTOR, Index(p.elements));
    const auto vector = p.vectors[number];
    return vector.length ? vector.offsets[POSITION] + vector.at : p.elements;
  }

  // This lane's kth.
  __forceinline__ Vector operator[](int k) const {
    const int number = k * WARP + threadIdx.x % WARP, at = number * VECTOR;
    if constexpr (RANK == 1)
      return {pack_of<3>([&](int i) { return i64(start) * p.vectors.steps[i]; }), at, {0, max(length - at, 0)}, u32(at)};
    const auto vector = p.vectors[first + number];
    return {vector.offsets, vector.at, Span::of(vector.at, vector.length), u32(position_of(first + number) - start)};
  }
};

// Keeps memory busy while blocks wait for their prefixes: each warp brings a later run into L2.
template <class T, Access A> __forceinline__ void prefetch(const Params& p, const void* origin, u64 first_vector) {
  if constexpr (RANK == 1 && Line<T, A, VECTOR>::DENSE) {
    const u64 start = first_vector * VECTOR, end = min(start + RUN_VECTORS * VECTOR, p.elements);
    if (threadIdx.x % WARP == 0 && start < end) prefetch_units(u64((T*)origin + start), u64((T*)origin + end));
  }
}

// A part of the output, which one warp writes.
struct OutputPart {
  Line<Out, OUT_ACCESS, OUT_VECTOR> line;
  int count, lead;

  // What the output has of `length` elements from `start` on.
  __forceinline__ OutputPart(const Params& p, Index start, int length)
      : line(p.out, i64(start) * p.out_step, p.out_step),
        count(max(min(i64(p.size - start), i64(length)), 0ll)),
        lead(line.DENSE ? u64(line.first) / sizeof(Out) % LINE_ELEMENTS : 0) {}

  // `vector(n)` holds the elements from `n * OUT_VECTOR - lead` on.
  template <class Vector> __forceinline__ void store(Vector vector) const {
    for (int n = threadIdx.x % WARP, at; (at = n * OUT_VECTOR - lead) < count; n += WARP)
      line.store(at, Span{0, count}.after(at), vector(n));
  }
};

KERNEL(THREADS, RESIDENT) {
  const u32 warp = threadIdx.x / WARP;
  const bool chained = gridDim.x > 1;
  const Ticket ticket = chained ? p.chains.take_ticket() : Ticket{};
  const WarpRun run(p, (Index(ticket.number) * WARPS + warp) * RUN_VECTORS);
  const auto tested = pack_of<DEPTH>([&](int k) { return run[k].load<Tested, TESTED_ACCESS>(p, p.tested, TESTED); });
  // They arrive while the block looks back.
  const auto values = pack_of<DEPTH>([&](int k) {
    if constexpr (MOVES_VALUES) return run[k].load<Out, VALUES_ACCESS>(p, p.values, VALUES);
    else return 0;
  });
  prefetch<Tested, TESTED_ACCESS>(p, p.tested, run.first + p.prefetch_distance);
  if (MOVES_VALUES) prefetch<Out, VALUES_ACCESS>(p, p.values, run.first + p.prefetch_distance);

  // The high half of each is the number of the run's kept elements before the vector, and the low half its mask.
  auto marks = pack_of<DEPTH>([&](int k) { return nonzeros(tested[k], p.magnitude, run[k].span); });
  u32 kept = 0;
  UNROLLED for (int k = 0; k < DEPTH; k += 2) {
    const auto pair = scan_lanes<WARP>(Sum{}, u32(__popc(marks[k]) | __popc(marks[k + 1]) << 16));
    marks[k] |= kept + pair.before << 16;
    kept += pair.total & 0xffff;
    marks[k + 1] |= kept + (pair.before >> 16) << 16;
    kept += pair.total >> 16;
  }

  const auto warps = scan_lanes<WARPS>(Sum{}, gather_warps(kept, 0u));
  const u32 in_block = from_lane<WARP>(warps.total, 0);
  const Index earlier = chained ? p.chains.through_window<RunningFold<Sum, Index>>(ticket, ticket.number, in_block, 0).before : 0;
  if (p.count && ticket.number == gridDim.x - 1 && threadIdx.x == 0) *p.count = earlier + in_block;
  if constexpr (WRITES) {
    __shared__ StagedVector stages[WARPS][(RUN_VECTORS * VECTOR + LINE_ELEMENTS) / OUT_VECTOR];
    const Index before = earlier + from_lane<WARP>(warps.before, warp);
    const OutputPart own(p, before, kept);
    if (own.count) {
      UNROLLED for (int k = 0; k < DEPTH; k++) {
        Staged* to = (Staged*)stages[warp] + own.lead + (marks[k] >> 16);
        [&](const auto& vector) {
          if constexpr (MOVES_VALUES) {
            // `get` would keep each half of a long element in two registers.
            UNROLLED for (int i = 0; i < VECTOR; i++)
              if (marks[k] >> i & 1) *to++ = sizeof(Out) == 8 ? bit_cast<Pack<Out, VECTOR>>(vector)[i] : vector.get(i);
          } else {
            const u32 place = run[k].place;
            for (u32 mask = marks[k] & 0xffff; mask; mask &= mask - 1) *to++ = place + __ffs(mask) - 1;
          }
        }(values[k]);
      }
      __syncwarp();
      own.store([&](int n) {
        const StagedVector staged = stages[warp][n];
        return pack_of<OUT_VECTOR>([&](int i) { return Out(staged[i] + (MOVES_VALUES ? 0 : run.start)); });
      });
    }
    // Each element that is dropped stands for a zero, from the end back, so that no block needs the whole count.
    const int dropped = run.length - kept;
    OutputPart(p, p.elements - (run.start - before) - dropped, dropped).store([](int) { return Raw<Out, OUT_VECTOR>{}; });
  }
}
