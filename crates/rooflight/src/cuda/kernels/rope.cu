// Rotary embedding, in one pass. A thread owns two vectors of one token's features, in each of DEPTH heads: the
// tables are larger than the data they turn, so heads share one read of them.
// The two lie half the turning features apart even where pairs are interleaved, so that a warp's stores fill whole
// sectors. The host picks a vector that divides both the pairs and the features that pass through.
#include "memory.cuh"
#include "space.cuh"

using Value = Compute<In>;
using Values = Pack<Value, VECTOR>;
// Of each table, by a thread.
constexpr int HELD = PER_FEATURE ? 2 * VECTOR : VECTOR;

struct Rotation {
  void *out, *x, *cos, *sin, *positions;
  // A line has one position per pair, and then one per two passing features. If lines are cut IN_STRETCHES, one more offset
  // is where a stretch starts.
  Vectors<RANK, HEAD + 1 + IN_STRETCHES> vectors;
  i64 pairs, features;
  i64 heads, head_strides[2];
  u64 table_rows;
  i64 row_strides[2];
};

// Queries and keys share a launch, in which the first part's blocks come first.
struct Params {
  Rotation parts[PARTS];
  u64 first_blocks;
};

__forceinline__ void rotate(const Rotation& p, u32 block) {
  auto vector = p.vectors[Index(block) * BLOCK + threadIdx.x];
  if (vector.length == 0) return;
  if (IN_STRETCHES) vector.at += vector.offsets[HEAD + IN_STRETCHES];
  const bool turns = vector.at < p.pairs;
  const bool halves = turns && (!INTERLEAVED || VECTOR > 1);
  const i64 at[2] = {halves ? vector.at : 2 * vector.at, halves ? vector.at + p.pairs : 2 * vector.at + VECTOR};
  const auto span = [&](int k, int side) {
    return Span{0, vector.offsets[HEAD] + k < p.heads && at[side] < p.features ? VECTOR : 0};
  };
  const auto offset = [&](int operand, int k) { return vector.offsets[operand] + k * p.head_strides[operand]; };

  const auto heads = pack_of<DEPTH>([&](int k) {
    const Line<In, X_ACCESS, VECTOR> x(p.x, offset(X, k), p.vectors.steps[X]);
    return pack_of<2>([&](int side) { return x.raw(at[side], span(k, side)); });
  });

  // A negative position converts to a row past any table.
  const u64 row = POSITIONED ? ((const Position*)p.positions)[vector.offsets[POSITION]] : 0;
  const bool known = !POSITIONED || row < p.table_rows;
  const auto entries = [&](const auto& line) {
    const Span wanted{0, turns && known ? VECTOR : 0};
    const auto start = [&](int side) { return PER_FEATURE ? at[side] : INTERLEAVED ? at[side] / 2 : vector.at; };
    const auto parts = pack_of<HELD / ENTRIES>([&](int side) { return line.load(start(side), wanted); });
    return pack_of<HELD>([&](int i) { return Value(parts[i / ENTRIES][i % ENTRIES]); });
  };
  const Line<Cos, COS_ACCESS, ENTRIES> cos_row(p.cos, vector.offsets[COS] + row * p.row_strides[0], p.vectors.steps[COS]);
  const Line<Sin, SIN_ACCESS, ENTRIES> sin_row(p.sin, vector.offsets[SIN] + row * p.row_strides[1], p.vectors.steps[SIN]);
  const auto cos = known ? entries(cos_row) : splat<HELD>(not_a_number<Value>());
  const auto sin = each([](Value sine) { return INVERSE ? -sine : sine; }, entries(sin_row));

  UNROLLED for (int k = 0; k < DEPTH; k++) {
    auto results = heads[k];
    if (turns) {
      Values sides[2] = {unpack(results[0]), unpack(results[1])};
      UNROLLED for (int i = 0; i < VECTOR; i++) {
        const int first = INTERLEAVED ? 2 * i : i, second = INTERLEAVED ? first + 1 : VECTOR + i;
        Value &a = sides[first / VECTOR][first % VECTOR], &b = sides[second / VECTOR][second % VECTOR];
        const int of_a = PER_FEATURE ? first : i, of_b = PER_FEATURE ? second : i;
        const Value turned_a = fma(a, cos[of_a], -(b * sin[INVERSE ? of_b : of_a]));
        b = fma(a, sin[INVERSE ? of_a : of_b], b * cos[of_b]), a = turned_a;
      }
      results = {repack<In>(sides[0]), repack<In>(sides[1])};
    }
    const Line<In, OUT_ACCESS, VECTOR> out(p.out, offset(OUT, k), p.vectors.steps[OUT]);
    UNROLLED for (int side = 0; side < 2; side++) out.store(at[side], span(k, side), results[side]);
  }
}

// Two calls, since choosing a part by index would copy the parameters to local memory.
KERNEL(BLOCK) {
  if (PARTS == 1 || blockIdx.x < p.first_blocks) rotate(p.parts[0], blockIdx.x);
  else rotate(p.parts[PARTS - 1], blockIdx.x - p.first_blocks);
}
