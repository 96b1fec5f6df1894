// The race that draws a token, among the threads of a block. plan/sample.rs describes it.
#pragma once
#include "peaked_row.cuh"

// A token with its score, times the temperature. That is the exact sum `score + residue`, so no logit is so large that
// it swallows the noise, and two entrants compare alike wherever they meet.
struct Entrant {
  Element score, residue, logit;
  u32 index;

  static Entrant none() { return {lowest<Element>(), 0, lowest<Element>(), ~0u}; }
};

// A NaN in the second loses, and a logit of minus infinity has one for its residue.
__forceinline__ Entrant winner_of(const Entrant& a, const Entrant& b) {
  const bool wins_tie = (b.residue > a.residue) | ((b.residue == a.residue) & (b.index < a.index));
  return (b.score > a.score) | ((b.score == a.score) & wins_tie) ? b : a;
}

// A score as an f32 that is no less.
inline f32 roughly(f32 score) { return score; }
inline f32 roughly(f64 score) { return __double2float_ru(score); }

// From an f32's bits to a word that falls as it rises, and back.
inline u32 flipped(u32 bits) { return bits ^ (~i32(bits) >> 31 & 0x7fffffff); }
inline u32 placing_of(Element score) { return flipped(__float_as_uint(__fadd_rn(roughly(score), 0))); }

// Rough scores leave one rival, or seldom a few.
__forceinline__ Entrant warp_winner(const Entrant& own) {
  const u32 placing = placing_of(own.score), best = least_of_lanes<WARP>(placing);
  Entrant winner = Entrant::none();
#pragma unroll 1
  for (u32 rivals = __ballot_sync(ALL_LANES, placing == best && own.index != ~0u); rivals; rivals &= rivals - 1)
    winner = winner_of(winner, from_lane(own, __ffs(rivals) - 1));
  return winner;
}

class Race {
  static constexpr int BLOCK_WORDS = 4;

  // Times are in units of ln 2, and noise is minus the binary logarithm of one.
  struct Heat {
    f32 least_time, most_noise;
    u32 leader;
  };

  u64 seed, stream;
  // The factors of a logit and of its noise.
  Element shrink, spread;

  // The placing of the best score that any thread has.
  static u32* bar() {
    __shared__ u32 placing;
    return &placing;
  }

  static f32 log2_of(f32 x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  // -log2(1 - u), for u = (word + fraction) / 2^32. Read as signed, the word gives whichever of u and u - 1 is small.
  // Winners have a small u, where only the series is accurate.
  static __forceinline__ f32 exponential(u32 word, f32 fraction) {
    constexpr f32 C = LOG2_E<f32>;
    const f32 u = fmaf(i32(word), 0x1p-32f, fraction * 0x1p-32f);
    const f32 series = u * fmaf(u, fmaf(u, fmaf(u, fmaf(u, C / 5, C / 4), C / 3), C / 2), C);
    return word < 1u << 28 ? series : -log2_of(u < 0 ? -u : 1 - u);
  }

  __forceinline__ Pack<u32, BLOCK_WORDS> words_of(u32 block) const {
    return bit_cast<Pack<u32, BLOCK_WORDS>>(rooflight::philox(seed, stream, block));
  }

  __forceinline__ Heat heat_of(u32 number) const {
    const auto words = words_of(FIRST_HEAT_BLOCK + number / 2);
    const u32 first = number % 2 ? words[2] : words[0], second = number % 2 ? words[3] : words[1];
    const f32 time = exponential(first, rooflight::uniform<true>(second)) / HEAT;
    return {time, -log2_of(time), number * HEAT + second % HEAT};
  }

  __forceinline__ Entrant entrant_of(Element logit, u32 index, const Heat& heat, u32 word) const {
    // The hardware's logarithm need not rise steadily, and the bound must hold.
    const f32 own = fminf(-log2_of(heat.least_time + exponential(word, 0.5f)), heat.most_noise);
    const Element a = logit * shrink, b = spread * (index == heat.leader ? heat.most_noise : own);
    const Element sum = a + b, share = sum - a;
    return {sum, (a - (sum - share)) + (b - share), logit, index};
  }

 public:
  // Of the tokens that this thread has entered, if it may be the block's.
  Entrant best;

  // At a temperature of 0 there is no noise. A high one shrinks the scores, so that none overflows.
  __forceinline__ Race(u64 row_seed, u64 row_stream, u64 offset, f32 temperature) : stream(offset) {
    const uint4 last = rooflight::philox(row_seed, row_stream, ~0ull);
    seed = u64(last.w) << 32 | last.z;
    shrink = temperature > 1 ? 0x1p-7 : 1;
    spread = temperature > 0 ? fmaxf(temperature, LEAST_TEMPERATURE) * shrink * (1 / LOG2_E<Element>) : 0;
  }

  // A barrier must follow.
  __forceinline__ void start() {
    best = Entrant::none();
    if (threadIdx.x == 0) *bar() = placing_of(lowest<Element>());
  }

  __forceinline__ void enter_token(u32 index, Element logit) {
    const auto words = words_of(index / BLOCK_WORDS);
    const u32 word = index & 2 ? index & 1 ? words[3] : words[2] : index & 1 ? words[1] : words[0];
    best = winner_of(best, entrant_of(logit, index, heat_of(index / HEAT), word));
  }

  // A warp's lanes each enter a heat's logits from `floor` up, together. Only tokens that could pass the bar get a time
  // of their own. Their logits are read again, which spares the registers.
  __forceinline__ void enter_heat(const PeakedRow& row, u32 number, const Logits& logits, Element floor) {
    const auto peaks = pack_of<HEAT / BLOCK_WORDS>([&](int block) {
      return tree(Max{}, pack_of<BLOCK_WORDS>([&](int i) { return logits[block * BLOCK_WORDS + i]; }));
    });
    const u32 placing = from_lane(threadIdx.x % WARP == 0 ? atomicOr(bar(), 0) : 0, 0);
    const Heat heat = heat_of(number);
    u32 hopeful = 0;
    UNROLLED for (int block = 0; block < HEAT / BLOCK_WORDS; block++) {
      const f32 bound = roughly(peaks[block] * shrink + spread * heat.most_noise);
      hopeful |= ((peaks[block] >= floor) & (bound >= __uint_as_float(flipped(placing)))) << block;
    }
    if (!hopeful) return;
#pragma unroll 1
    for (; hopeful; hopeful &= hopeful - 1) {
      const u32 first = number * HEAT + (__ffs(hopeful) - 1) * BLOCK_WORDS;
      const auto own = row.logits<BLOCK_WORDS>(first);
      const auto words = words_of(first / BLOCK_WORDS);
      UNROLLED for (int i = 0; i < BLOCK_WORDS; i++)
        best = winner_of(best, entrant_of(own[i] >= floor ? own[i] : lowest<Element>(), first + i, heat, words[i]));
    }
    if (placing_of(best.score) < placing) atomicMin(bar(), placing_of(best.score));
  }
};
