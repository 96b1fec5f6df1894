// Loads and stores a lane's part of a run. Which elements it holds never depends on how they lie in memory.
#pragma once
#include "shifts.cuh"
#include "staging.cuh"

// Loads the elements of a run that are within `span`, which may cut vectors only if it has PARTS. The rest come back
// as anything.
template <bool PARTS = RAGGED, class T, Access A>
__forceinline__ Tile<T> load_tile(const Line<T, A, VECTOR>& line, Span span) {
  if constexpr (A == Access::Abutting) return Stretch<T>(line.first, span.to).load();
  else if constexpr (A == Access::Shifted) return load_shifted(line, span);
  else return pack_of<DEPTH>([&](int k) { return line.raw(vector_at(k), vector_span<PARTS>(span, k)); });
}

// Puts `pad` in place of the elements outside `span`. It goes word by word, so that halves need not be unpacked.
template <class T> __forceinline__ void pad_vector(Raw<T, VECTOR>& vector, Span span, Compute<T> pad) {
  if (span.covers(VECTOR)) return;
  const auto pads = repack<T>(splat<VECTOR>(pad));
  Raw<T, VECTOR> kept{};
  UNROLLED for (int i = 0; i < VECTOR; i++) kept.put(i, span.has(i) ? ~Bits<T>(0) : 0);
  UNROLLED for (int i = 0; i < kept.WORDS; i++) vector.words[i] = vector.words[i] & kept.words[i] | pads.words[i] & ~kept.words[i];
}

template <class T, int OPERANDS> __forceinline__ void pad_tile(Tile<T>& tile, const Run<OPERANDS>& run, Compute<T> pad) {
  if (run.count == RUN) return;
  UNROLLED for (int k = TEAM == Team::Lanes ? DEPTH - 1 : 0; k < DEPTH; k++) pad_vector(tile[k], run.span(k), pad);
}

// As `load_tile`, with `pad` in place of the rest.
template <bool PARTS = RAGGED, class T, Access A>
__forceinline__ Tile<T> load_tile(const Line<T, A, VECTOR>& line, Span span, Compute<T> pad) {
  Tile<T> tile = load_tile<PARTS>(line, span);
  if (span.covers(RUN)) return tile;
  UNROLLED for (int k = 0; k < DEPTH; k++) {
    const Span own = vector_span<PARTS>(span, k);
    if (!own.meets(0, VECTOR)) tile[k] = repack<T>(splat<VECTOR>(pad));
    else pad_vector(tile[k], own, pad);
  }
  return tile;
}

// For each look at a tile, numbers that the compiler cannot see.
__constant__ struct {
  u32 zero = 0, raise = 1 << 16, high_half = 0xffff0000;
} unknown[8];

// Unpacks afresh at each LOOK. If it saw that halves unpack alike every time, the compiler would keep them as f32, in
// twice the registers, which only a small tile can afford.
template <int LOOK, class T> __forceinline__ Pack<Compute<T>, VECTOR> reread(Raw<T, VECTOR> raw) {
  if constexpr (DEPTH * VECTOR <= 16) {
    return unpack(raw);
  } else if constexpr (same<T, bf16>) {
    return pack_of<VECTOR>([&](int i) {
      return __uint_as_float(i % 2 ? raw.words[i / 2] & unknown[LOOK % 8].high_half : raw.words[i / 2] * unknown[LOOK % 8].raise);
    });
  } else {
    UNROLLED for (int i = 0; i < raw.WORDS * same<T, f16>; i++) raw.words[i] += unknown[LOOK % 8].zero;
    return unpack(raw);
  }
}

// Stores `result(k)` as this lane's vector k, for each k in turn.
template <class T, Access A, int OPERANDS, class Result>
__forceinline__ void store_tile(const Line<T, A, VECTOR>& line, const Run<OPERANDS>& run, Result result) {
  if constexpr (A == Access::Abutting) {
    Stretch<T>(line.first, run.count).store(run, result);
  } else if constexpr (A == Access::Shifted) {
    store_shifted(line, run.count, result);
  } else {
    UNROLLED for (int k = 0; k < DEPTH; k++) line.store(vector_at(k), run.span(k), result(k));
  }
}
