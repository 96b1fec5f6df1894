// Random words with no state, and the elements that are made from them.
#pragma once
#include "memory.cuh"

// Each is made from two words of the host's.
struct Philox {
  u64 seed, stream;
  __forceinline__ uint4 operator[](u64 block) const { return rooflight::philox(seed, stream, block); }
};

struct Xorshift32 {
  u64 key, unused;
  __forceinline__ uint4 operator[](u64 block) const { return rooflight::xorshift32(key, block); }
};

template <class T> constexpr int PER_BLOCK = same<T, f64> ? 2 : 4;

// The elements of a block, not yet rounded to T.
template <class T, Distribution D> __forceinline__ Pack<Compute<T>, PER_BLOCK<T>> distributed(uint4 block) {
  using rooflight::normal_pair, rooflight::uniform;
  constexpr bool OPEN = D == Distribution::OPEN_UNIFORM;
  const Pack<u32, 4> words{block.x, block.y, block.z, block.w};
  if constexpr (D == Distribution::BITS) {
    return words;
  } else if constexpr (D == Distribution::NORMAL && same<T, f64>) {
    const double2 pair = normal_pair(block);
    return {pair.x, pair.y};
  } else if constexpr (D == Distribution::NORMAL) {
    const float2 first = normal_pair(block.x, block.y), second = normal_pair(block.z, block.w);
    return {first.x, first.y, second.x, second.y};
  } else if constexpr (same<T, f64>) {
    return {uniform<OPEN>(block.x, block.y), uniform<OPEN>(block.z, block.w)};
  } else {
    return each([](u32 word) { return uniform<OPEN, same<T, f32> ? 24 : same<T, f16> ? 11 : 8>(word); }, words);
  }
}

// The elements of COUNT blocks in a row.
template <class T, Distribution D, int COUNT, class Generator> __forceinline__ auto draw_blocks(const Generator& generator, u64 first) {
  const auto blocks = pack_of<COUNT>([&](int i) { return distributed<T, D>(generator[first + i]); });
  return pack_of<COUNT * PER_BLOCK<T>>([&](int i) { return blocks[i / PER_BLOCK<T>][i % PER_BLOCK<T>]; });
}

// As a Line, of a fill that is made as it is read. Its elements are counted from the start of `first_block`.
template <class T, Access A, int N, class Generator, Distribution D> struct DrawnLine {
  Generator generator;
  u64 first_block;
  i64 first, step;

  template <int COUNT, bool ALIGNED> __forceinline__ Pack<Compute<T>, COUNT> run(i64 element) const {
    constexpr int PER = PER_BLOCK<T>, MOST_SKIPPED = ALIGNED ? (COUNT < PER ? PER - COUNT : 0) : PER - 1;
    constexpr int BLOCKS = (COUNT + MOST_SKIPPED + PER - 1) / PER;
    const auto drawn = draw_blocks<T, D, BLOCKS>(generator, first_block + (element >> PER / 2));
    return pack_of<COUNT>([&](int i) {
      auto value = drawn[i];
      UNROLLED for (int skipped = 1; skipped <= MOST_SKIPPED; skipped++) value = (element & PER - 1) == skipped ? drawn[i + skipped] : value;
      return value;
    });
  }

  __forceinline__ Raw<T, N> raw(i64 at, Span) const {
    if constexpr (A == Access::Broadcast) return repack<T>(splat<N>(run<1, false>(first)[0]));
    else if constexpr (A == Access::Strided) return repack<T>(pack_of<N>([&](int i) { return run<1, false>(first + (at + i) * step)[0]; }));
    else return repack<T>(run<N, A == Access::Aligned>(first + at));
  }
};
