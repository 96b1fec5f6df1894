// Tiles of lines that start at any address. Lanes load and store aligned vectors, and pass their ends to a neighbour.
#pragma once
#include "rows.cuh"

// Word by word: choosing between two structs would put them in local memory.
template <class T> __forceinline__ T either(bool first, const T& a, const T& b) {
  return bit_cast<T>(each([&](u32 x, u32 y) { return first ? x : y; }, bit_cast<WordsOf<T>>(a), bit_cast<WordsOf<T>>(b)));
}

// The vector that starts `skipped` elements into `low`.
template <class T> __forceinline__ Raw<T, VECTOR> joined(const Raw<T, VECTOR>& low, const Raw<T, VECTOR>& high, int skipped) {
  u32 words[2 * Raw<T, VECTOR>::WORDS];
  UNROLLED for (int i = 0; i < low.WORDS; i++) words[i] = low.words[i], words[low.WORDS + i] = high.words[i];
  return shifted<T, VECTOR>(words, skipped * sizeof(T));
}

// Calls `f` with `value`, which is below COUNT, as a constant.
template <int COUNT, class F> __forceinline__ void with_known(int value, F f) {
  if constexpr (COUNT == 1) f(Known<0>{});
  else if (value == COUNT - 1) f(Known<COUNT - 1>{});
  else with_known<COUNT - 1>(value, f);
}

// A warp that has one line can branch once on the whole words to skip, in place of selecting every word. That pays
// for narrow elements, which leave the fewest instructions to spare.
template <class T> constexpr bool BRANCHES = LANES == WARP && sizeof(T) < 4;

// Lanes hold a line as vectors, of which `held(k)` is this lane's kth. Calls `visit(k, vector)` for each k below COUNT,
// with the vector that starts `skipped` elements into the kth: this lane's own if AHEAD, or else the lane before's.
template <class T, int COUNT, bool AHEAD, class Held, class Visit>
__forceinline__ void realign(int skipped, Held held, Visit visit) {
  using Vector = Raw<T, VECTOR>;
  constexpr int WORDS = Vector::WORDS, STEP = AHEAD ? 1 : -1;
  const int lane = threadIdx.x % LANES;
  const bool wraps = lane == (AHEAD ? LANES - 1 : 0);
  // Only the words from `first` to before `end` are passed. `join` makes a result of a low vector and a high one.
  const auto with_neighbours = [&](auto first, auto end, auto join) {
    const auto passed = [&](Vector vector) {
      UNROLLED for (int i = first.value; i < end.value; i++) vector.words[i] = from_lane<LANES>(vector.words[i], lane + STEP);
      return vector;
    };
    Vector own = AHEAD ? held(0) : Vector{}, earlier = AHEAD ? passed(own) : own;
    UNROLLED for (int k = 0; k < COUNT; k++) {
      const Vector next = held(k + AHEAD), later = passed(next), neighbour = either(wraps == AHEAD, later, earlier);
      visit(k, AHEAD ? join(own, neighbour) : join(neighbour, next));
      own = next, earlier = later;
    }
  };
  if constexpr (!BRANCHES<T>) {
    with_neighbours(Known<0>{}, Known<WORDS>{}, [&](const Vector& low, const Vector& high) { return joined(low, high, skipped); });
  } else {
    // The shuffle shows the compiler that all lanes take the same branch.
    const int shift = from_lane<WARP>(skipped, 0);
    with_known<WORDS>(shift * sizeof(T) / 4, [&](auto whole) {
      constexpr int WHOLE = whole.value;
      with_neighbours(Known<AHEAD ? 0 : WHOLE>{}, Known<AHEAD ? WHOLE + 1 : WORDS>{}, [&](const Vector& low, const Vector& high) {
        const auto word = [&](int i) { return i < WORDS ? low.words[i % WORDS] : high.words[i % WORDS]; };
        return bit_cast<Vector>(pack_of<WORDS>([&](int i) {
          return __funnelshift_r(word(WHOLE + i), word(WHOLE + i + 1), 8 * sizeof(T) * shift);
        }));
      });
    });
  }
}

template <class T, Access A> __forceinline__ Tile<T> load_shifted(const Line<T, A, VECTOR>& line, Span span) {
  const int lead = line.lead();
  const Line<T, Access::Aligned, VECTOR> aligned(line.first, -lead, 1);
  const auto units = pack_of<DEPTH + 1>([&](int k) { return aligned.raw(vector_at(k), span.after(vector_at(k) - lead)); });
  Tile<T> tile;
  realign<T, DEPTH, true>(lead, [&](int k) { return units[k]; }, [&](int k, const Raw<T, VECTOR>& vector) { tile[k] = vector; });
  return tile;
}

// Stores the first `count` elements of the run.
template <class T, Access A, class Result> __forceinline__ void store_shifted(const Line<T, A, VECTOR>& line, int count, Result result) {
  const int borrowed = line.lead() ? line.lead() : VECTOR;
  // The last vector may be stored in part, and waits until the end, so that there is one copy of the code for that.
  Raw<T, VECTOR> tail;
  int tail_at = count;
  const auto store = [&](int k, const Raw<T, VECTOR>& vector) {
    const int at = vector_at(k) - borrowed;
    if (k == 0) line.store(at, Span{0, count}.after(at), vector);
    else if (at + VECTOR <= count) line.store(at, {0, VECTOR}, vector);
    else if (at < count) tail = vector, tail_at = at;
  };
  const auto packed = [&](int k) { return k < DEPTH ? repack<T>(result(k)) : Raw<T, VECTOR>{}; };
  if constexpr (BRANCHES<T>) {
    // Only the shifts are within the branch, which would otherwise copy the code on either side of them.
    const auto held = pack_of<DEPTH + 1>(packed);
    Pack<Raw<T, VECTOR>, DEPTH + 1> units;
    realign<T, DEPTH + 1, false>(VECTOR - borrowed, [&](int k) { return held[k]; }, [&](int k, const Raw<T, VECTOR>& unit) { units[k] = unit; });
    store(0, units[0]);
    if (count == RUN) {
      UNROLLED for (int k = 1; k < DEPTH; k++) line.store(vector_at(k) - borrowed, {0, VECTOR}, units[k]);
    } else {
      UNROLLED for (int k = 1; k < DEPTH; k++) store(k, units[k]);
    }
    store(DEPTH, units[DEPTH]);
  } else {
    realign<T, DEPTH + 1, false>(VECTOR - borrowed, packed, store);
  }
  line.store(tail_at, {0, min(count - tail_at, VECTOR - 1)}, tail);
}
