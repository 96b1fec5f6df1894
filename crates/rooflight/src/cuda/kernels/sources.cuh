// Where a program's inputs come from. Each source makes lines, whose `raw` gives a vector.
#pragma once
#include "generators.cuh"

struct Stored {
  template <class T, Access A, int N> static Line<T, A, N> line(const void* origin, i64 offset, i64 step, const u64*) {
    return {origin, offset, step};
  }
};

template <class Generator, Distribution D, int SLOT> struct Drawn {
  template <class T, Access A, int N>
  static DrawnLine<T, A, N, Generator, D> line(const void* origin, i64 offset, i64 step, const u64* words) {
    return {{words[SLOT], words[SLOT + 1]}, words[SLOT + 2], i64(u64(origin) / sizeof(T)) + offset, step};
  }
};

template <class T, int N> struct CountedLine {
  T first, step;

  __forceinline__ Raw<T, N> raw(i64 at, Span) const {
    return repack<T>(pack_of<N>([&](int i) { return T(first + (T(at) + i) * step); }));
  }

  // With a step of 1, how far `value` is from the first. It wraps.
  Bits<T> place(T value) const { return Bits<T>(value) - Bits<T>(first); }

  // Which of a vector's counts are `value`, in one instruction each.
  __forceinline__ Pack<bool, N> equal(i64 at, T value) const {
    const Bits<T> within = place(value) - Bits<T>(at) * Bits<T>(step);
    return pack_of<N>([&](int i) { return within == i * Bits<T>(step); });
  }
};

struct Counted {
  template <class T, Access A, int N> static CountedLine<T, N> line(const void*, i64 offset, i64 step, const u64*) {
    return {T(offset), T(A == Access::Broadcast ? 0 : A == Access::Strided ? step : 1)};
  }
};

// A vector of a table, which is not loaded until its indices are known. Its Offset has 32 bits if it has an entry,
// and all lie that near the first.
template <class T, Access A, int N, class Offset> struct Entries {
  Line<T, A, N> line;
  Offset extent, stride;
  i64 at;
  Span span;

  Entries() : line(nullptr, 0, 0) {}
  Entries(Line<T, A, N> line, Offset extent, Offset stride, i64 at = 0, Span span = {})
      : line(line), extent(extent), stride(stride), at(at), span(span) {}

  Entries raw(i64 at, Span span) const { return {line, extent, stride, at, span}; }

  template <class I> __forceinline__ Pack<Compute<T>, N> taken(Pack<I, N> indices) const {
    if constexpr (sizeof(I) == 8) {
      // Or the compiler would load each one's low word a second time.
      UNROLLED for (int i = 0; i < N; i++) asm("" : "+l"(indices[i]));
    }
    // Taken as unsigned, a negative index is more than its sum with the extent, and any other is less.
    using Unsigned = Bits<Offset>;
    const auto wrapped = each([&](I index) { return min(Unsigned(Offset(index)), Unsigned(Offset(index)) + Unsigned(extent)); }, indices);
    const auto is_inside = each([&](I index, Unsigned own) { return (own < Unsigned(extent)) & (index == Offset(index)); }, indices, wrapped);
    const Compute<T> missing = is_float<Compute<T>> ? not_a_number<Compute<T>>() : highest<Compute<T>>();
    bool is_one = N > 1 && line.DENSE;
    UNROLLED for (int i = 1; i < N; i++) is_one &= indices[i] == indices[0];
    if (is_one) {
      if (!is_inside[0]) return splat<N>(missing);
      return Line<T, A, N>(line.first, Offset(wrapped[0]) * stride, 1).load(at, span);
    }
    Raw<T, N> raw{};
    UNROLLED for (int i = 0; i < N; i++) {
      // The first entry stands in for a missing one, which spares a branch.
      const Bits<T>* const entry = opaque(line.first + (at + i) * line.step) + Offset(is_inside[i] ? wrapped[i] : 0) * stride;
      raw.put(i, span.has(i) && (is_inside[i] || sizeof(Offset) < 8) ? *entry : 0);
    }
    return each([&](Compute<T> entry, bool exists) { return exists ? entry : missing; }, unpack(raw), is_inside);
  }
};

template <int SLOT, class Offset> struct Table {
  template <class T, Access A, int N> static Entries<T, A, N, Offset> line(const void* origin, i64 offset, i64 step, const u64* words) {
    return {{origin, offset, step}, Offset(words[SLOT]), Offset(words[SLOT + 1])};
  }
};

// Only a stored line can borrow from a neighbour's vectors, and only if they are one unit each.
template <class Any> constexpr bool LOADS_TILES = false;
template <class T, Access A, int N> constexpr bool LOADS_TILES<Line<T, A, N>> = N * sizeof(T) <= 16;
