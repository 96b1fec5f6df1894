// Sampling, in one launch. plan/sample.rs gives the cuts and the race.
//
// The row is read once, by one block or by several. With no top-k that pass runs the race among all tokens. A winner that
// stays is also the winner among those that stay, so top-p and min-p only have to confirm it. If it is cut, so are all
// below it, and those above race again. Top-k selects first, by the peaks, in one block.
#include "pool.cuh"

constexpr int OPERANDS = STREAM + 1;
// The winners that top-p may turn down before it bisects. Each has about half of the last one's rivals, or fewer.
constexpr int PATIENCE = 16;

using Offsets = Pack<i64, OPERANDS>;

// The address of elements of type Stored or, where that is void, the value itself.
template <class Stored, int OPERAND> struct Setting {
  u64 word;

  template <class T> T as(const Offsets& row) const {
    if constexpr (same<Stored, void>) return bit_cast<T>(word);
    else return Line<Stored, Access::Aligned, 1>((void*)word, row[OPERAND], 1).load(0, {0, 1})[0];
  }
};

// What the first pass finds in a part of the row.
struct Summary {
  Entrant winner;
  // The largest logit, or NaN if there is one, and the sum of the shares beside it.
  Element top;
  f32 shares;

  static Summary none() { return {Entrant::none(), lowest<Element>(), 0}; }

  __forceinline__ Summary of_warp(Element gain) const {
    // The last shuffles show the compiler that all lanes have the same, so that branches on them keep a warp together.
    const Element highest = from_lane(warp_reduce(Max{}, top), 0);
    return {warp_winner(winner), highest, from_lane(warp_reduce(Sum{}, shares * Scale(highest, gain).share(top)), 0)};
  }
};

struct Params {
  void *out, *x;
  SETTINGS
  Space<RANK, OPERANDS> rows;
  i64 length, step;
  Divisor slices;
  u64 slice_length, group_bits;
  // Null unless rows have several slices. A cluster has no counters either.
  u32* counters;
  char* posts;
  u32* peaks;
};

// A row's settings. A cut that is off, or that has no draw to precede, is false.
struct Rules {
  f32 temperature, top_p, min_p;
  u32 top_k;
  bool are_valid, cuts_k, cuts_p, cuts_least;
  Element gain;

  __forceinline__ Rules(const Params& p, const Offsets& row)
      : temperature(p.temperature.as<f32>(row)), top_p(p.top_p.as<f32>(row)), min_p(p.min_p.as<f32>(row)) {
    are_valid = isfinite(temperature) && temperature >= 0 && top_p > 0 && top_p <= 1 && min_p >= 0 && min_p <= 1;
    const u64 k = p.top_k.as<u64>(row);
    const bool draws = temperature > 0;
    // A negative top-k has wrapped, and so keeps all.
    top_k = k, cuts_k = draws && k - 1 < p.length - 1, cuts_p = draws && top_p < 1, cuts_least = draws && min_p > 0;
    gain = 2 * LOG2_E<Element> / fmaxf(temperature, LEAST_TEMPERATURE);
  }

  bool cuts() const { return cuts_k || cuts_p || cuts_least; }

  // The most that may weigh above a token that top-p keeps.
  u64 allowance(u64 total) const { return __umul64hi(total, max(u64(top_p * 0x1p64f), 1ull) - 1); }

  // The lowest logit that min-p keeps.
  Element floor(Element top) const {
    if (!cuts_least) return lowest<Element>();
    const Element gentlest = fmaxf(temperature, LEAST_TEMPERATURE), logarithm = logf(min_p);
    if constexpr (same<Element, f32>) return __fmaf_ru(gentlest, logarithm, top);
    else return __fma_ru(gentlest, logarithm, top);
  }
};

// The first pass, over this block's slice.
__forceinline__ Summary measure(const PeakedRow& row, const Rules& rules, Race& race, u32 start, u32 length) {
  Summary own = Summary::none();
  race.start();
  __syncthreads();
  row.measure(start, min(start + length, row.heats), rules.cuts(), [&](u32 heat, const Logits& logits, Element peak) {
    const Element earlier_top = own.top;
    own.top = Max{}(own.top, peak);
    if (rules.cuts_k) return;
    if (rules.cuts_p) {
      const Scale scale(own.top, rules.gain);
      own.shares = own.shares * scale.share(earlier_top) + tree(Sum{}, each([&](Element x) { return scale.share(x); }, logits));
    }
    race.enter_heat(row, heat, logits, -LARGEST<Element>);
  });
  own.winner = race.best;
  return gather_warps(own.of_warp(rules.gain), Summary::none()).of_warp(rules.gain);
}

// Races until the winner is one that the cuts keep.
__forceinline__ u32 draw(const PeakedRow& row, const Rules& rules, Race& race, Slices& slices, const Summary& all) {
  Pool pool(row, slices);
  // In a peaked row a few groups hold all that top-p keeps. Trying their limit first spares a lone block a long pass.
  const bool looks_near = rules.cuts_k || (rules.cuts_p && slices.sharers == 1 && all.winner.logit < all.top);
  const Grade near = looks_near ? row.limit_for(rules.cuts_k ? rules.top_k : row.groups_in_step() * 7 / 8) : last_finite();
  const Grade selected = rules.cuts_k ? pool.select(rules.top_k, near) : last_finite();
  const Element least_likely = rules.floor(all.top);
  // The total weight lies between these, which nearly always decides. A thread's shares are a sum of up to 512 steps,
  // each within 2^-21, and a weight is rounded by up to a half.
  const f32 rough = all.shares * FULL_WEIGHT, error = rough * 0x1.1p-12f + row.length;
  u64 least = rules.cuts_k ? 1 : u64(rough - error), most = rules.cuts_k ? ~0ull : u64(rough + error);

  // Top-p is known to keep the grades within `sure`, and to cut those past `limit`.
  Grade sure = grade_of(all.top), limit = selected;
  Entrant winner = all.winner;
#pragma unroll 1
  for (int round = 0;; round++) {
    const Element floor = fmax(lowest_with<Element>(limit), least_likely);
    if (winner.logit < floor) winner = pool.winner_from(floor, race);
    const Grade grade = grade_of(winner.logit);
    // The last condition holds only if the logits change meanwhile.
    if (!rules.cuts_p || grade <= sure || grade > limit) return winner.index;

    const Grade tried = round == 0 ? min(grade, near) : round < PATIENCE ? grade : grade - (grade - sure) / 2;
    u64 above = 0;
    // A second turn weighs all that top-k has left, if the verdict hangs on it.
#pragma unroll 1
    for (bool totals = false; !totals || (above > rules.allowance(least) && above <= rules.allowance(most)); totals = true) {
      const u64 weight = pool.weight_from(lowest_with<Element>(totals ? selected : tried - 1), Scale(all.top, rules.gain));
      if (totals) least = most = weight;
      else above = weight;
    }
    if (above <= rules.allowance(least)) sure = tried;
    else limit = tried - 1;
  }
}

KERNEL(BLOCK, RESIDENT) {
  Index number = blockIdx.x;
  const u32 slice = p.slices.divide(number);
  const Offsets offsets = p.rows.locate(number).offsets;
  const PeakedRow row({p.x, offsets[X], p.step}, p.length, p.group_bits, p.peaks, number);
  const Rules rules(p, offsets);
  Race race(p.seed.as<u64>(offsets), offsets[STREAM], p.offset.as<u64>(offsets), rules.temperature);
  Slices slices(p.posts, number, p.slices.value, slice);
  Summary all = measure(row, rules, race, slice * u32(p.slice_length), p.slice_length);
  if (slices.sharers > 1) {
    if (!slices.meet_first(all, Summary::none(), p.counters ? p.counters + number : nullptr, !rules.cuts_k)) return;
    all = all.of_warp(rules.gain);
  }

  const bool is_valid = rules.are_valid && isfinite(all.top);
  const u32 token = !is_valid ? ~0u : rules.cuts() ? draw(row, rules, race, slices, all) : all.winner.index;
  if (slices.place == 0 && threadIdx.x == 0) ((Out*)p.out)[offsets[OUT]] = i32(token);
}
