// Fills of Sobol points. The sequence is cut into lines of a power of two of points, and a thread writes the same vector
// of each line of a tile. In the order of Gray's code, one exclusive or takes it from a line to the next.
#include "memory.cuh"
#include "space.cuh"

struct Params {
  void* out;
  const u32* columns;  // From sobol_columns.cu.
  Divisor dimensions, per_line;
  u64 line_bits, first_tile, threads;
  i64 skipped, length;  // The sequence's elements before the fill, and in it.
};

using Fractions = Pack<u32, VECTOR>;

__forceinline__ Fractions operator^(const Fractions& a, const Fractions& b) {
  return each([](u32 own, u32 other) { return own ^ other; }, a, b);
}

__forceinline__ Compute<Out> coordinate(u32 fraction) {
  if constexpr (same<Out, f64>) return fma(f64(fraction), 0x1p-32, OPEN ? 0x1p-33 : 0.0);
  else return rooflight::uniform<OPEN, same<Out, f32> ? 24 : same<Out, f16> ? 11 : 8>(fraction);
}

KERNEL(THREADS) {
  Index tile = Index(blockIdx.x) * THREADS + threadIdx.x;
  if (tile >= p.threads) return;
  const u32 place = p.per_line.divide(tile) * VECTOR, width = p.per_line.value * VECTOR;
  const u32 line_bits = p.line_bits, first_line = u32(p.first_tile + tile) << TILE_BITS, pitch = p.dimensions.value;

  Pack<u32, VECTOR> numbers, dimensions;
  UNROLLED for (int i = 0; i < VECTOR; i++) {
    Index point = place + i;
    dimensions[i] = p.dimensions.divide(point);
    numbers[i] = first_line << line_bits | u32(point);
  }
  const auto row = [&](u32 bit) { return each([&](u32 dimension) { return p.columns[bit * pitch + dimension]; }, dimensions); };
  const auto flips = pack_of<TILE_BITS>([&](int bit) { return row(line_bits + bit); });
  Fractions fractions = row(BITS);
#pragma unroll 8
  for (u32 bit = 0; bit < BITS; bit++) {
    UNROLLED for (int i = 0; i < VECTOR; i++)
      if (numbers[i] >> bit & 1) fractions[i] ^= p.columns[bit * pitch + dimensions[i]];
  }

  constexpr int LINES = 1 << TILE_BITS;
  const Line<Out, Access::Aligned, VECTOR> out(p.out, 0, 1);
  const i64 first = i64(first_line) * width + place - p.skipped;
  if (first >= 0 && first + i64(LINES - 1) * width + VECTOR <= p.length) {
    UNROLLED for (int turn = 0; turn < LINES; turn++) {
      UNROLLED for (int bit = 0; bit < TILE_BITS; bit++)
        if ((turn & -turn) == 1 << bit) fractions = fractions ^ flips[bit];
      out.store(first + i64(turn ^ turn >> 1) * width, Span{0, VECTOR}, each(coordinate, fractions));
    }
    return;
  }
#pragma unroll 1
  for (int line = 0; line < LINES; line++) {
    const i64 at = first + i64(line) * width;
    Fractions own = fractions;
    UNROLLED for (int bit = 0; bit < TILE_BITS; bit++)
      if (line >> bit & 1) own = own ^ flips[bit];
    out.store(at, Span::of(at, p.length), each(coordinate, own));
  }
}
