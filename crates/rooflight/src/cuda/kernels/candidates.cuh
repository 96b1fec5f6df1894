// Elements as candidates for top-k, which plan/top_k.rs describes.
#pragma once
#include "grades.cuh"
#include "space.cuh"

constexpr int INDEX_WORDS = sizeof(Index) / 4, CANDIDATE_WORDS = INDEX_WORDS + sizeof(Grade) / 4;

// A grade and an index as one number, low word first.
struct alignas(CANDIDATE_WORDS % 2 ? 4 : 4 * CANDIDATE_WORDS) Candidate {
  Pack<u32, CANDIDATE_WORDS> words;

  template <class F> static __forceinline__ Candidate from_words(F word) { return {pack_of<CANDIDATE_WORDS>(word)}; }

  static __forceinline__ Candidate of(Grade grade, Index index) {
    return from_words([&](int i) { return u32(i < INDEX_WORDS ? u64(index) >> i % 2 * 32 : u64(grade) >> (i + INDEX_WORDS) % 2 * 32); });
  }
  static Candidate last() { return of(WORST, ~Index(0)); }

  u64 pair(int low) const { return u64(words[low + 1]) << 32 | words[low]; }
  Index index() const { return WIDE ? pair(0) : words[0]; }
  Grade grade() const { return sizeof(Grade) == 8 ? pair(CANDIDATE_WORDS - 2) : words[CANDIDATE_WORDS - 1]; }

  // By selects, since a varying index would put the words in memory.
  __forceinline__ u32 word(int number) const {
    u32 found = words[0];
    UNROLLED for (int i = 1; i < CANDIDATE_WORDS; i++) found = number == i ? words[i] : found;
    return found;
  }

  // With another word there, and `filler` in those below it.
  __forceinline__ Candidate with(int number, u32 word, u32 filler) const {
    return from_words([&](int i) { return i > number ? words[i] : i == number ? word : filler; });
  }

  __forceinline__ bool operator<(const Candidate& other) const {
    if constexpr (CANDIDATE_WORDS == 2) return pair(0) < other.pair(0);
    else return (grade() < other.grade()) | ((grade() == other.grade()) & (index() < other.index()));
  }
};

__forceinline__ void order(Candidate& first, Candidate& second) {
  const Candidate a = first, b = second;
  const bool swaps = b < a;
  first = Candidate::from_words([&](int i) { return swaps ? b.words[i] : a.words[i]; });
  second = Candidate::from_words([&](int i) { return swaps ? a.words[i] : b.words[i]; });
}
