// Vector loads and stores at any alignment and stride. Which elements a thread gets never depends on either.
#pragma once
#include "prelude.cuh"

static_assert(VECTOR_BYTES == 16, "loads, stores and shifts are written for units of up to 16 bytes");

// The shared memory that a launch asks for, beyond what its kernel declares.
extern __shared__ uint4 shared_units[];

// The elements of a vector that exist: those with from <= i < to. Either bound may lie outside the vector.
struct Span {
  int from, to;

  // For the vector at position `at` of a line.
  static Span of(i64 at, i64 length) { return {at < 0 ? int(-at) : 0, int(max(min(length - at, 1ll << 30), 0ll))}; }

  bool has(int i) const { return from <= i && i < to; }
  bool covers(int count) const { return from <= 0 && to >= count; }
  bool meets(int first, int last) const { return max(from, first) < min(to, last); }
  Span after(int skipped) const { return {from - skipped, to - skipped}; }
};

template <class T, int N> __forceinline__ Pack<T, N> padded(const Pack<T, N>& values, Span span, T pad) {
  if (span.covers(N)) return values;
  return pack_of<N>([&](int i) { return span.has(i) ? values[i] : pad; });
}

template <class T> Compute<T> value_of(Bits<T> bits) {
  if constexpr (same<T, bf16>) return rooflight::from_bf16(bits);
  else return unpack(bit_cast<Raw<T, 1>>(bits))[0];
}

// The same address, which the compiler will not work out anew along with what is added to it.
template <class T> __forceinline__ T* opaque(T* global) {
  asm("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
  return global;
}

// Steps through memory. The compiler would rather multiply for each address, which takes far more instructions.
template <class T> struct Cursor {
  T* at;
  i64 step;

  T* next() {
    T* const here = at;
    at = opaque(at + step);
    __builtin_assume(__isGlobal(here));
    return here;
  }
};

template <int BYTES> void load_unit(u32* words, const char* from) {
  if constexpr (BYTES == 16) {
    const uint4 unit = *(const uint4*)from;
    words[0] = unit.x, words[1] = unit.y, words[2] = unit.z, words[3] = unit.w;
  } else if constexpr (BYTES == 8) {
    const uint2 unit = *(const uint2*)from;
    words[0] = unit.x, words[1] = unit.y;
  } else {
    words[0] = *(const Bits<char[BYTES]>*)from;
  }
}

// In PTX, or the compiler merges a vector store with the elementwise one beside it.
template <int BYTES> void store_unit(char* to, const u32* words) {
  if constexpr (BYTES == 16)
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 ::"l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
  else if constexpr (BYTES == 8)
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(words[0]), "r"(words[1]) : "memory");
  else
    *(Bits<char[BYTES]>*)to = words[0];
}

// In PTX, or the compiler would branch around all that computes the value.
template <class T> void store_shared_if(bool wanted, T* to, T bits) {
  const u32 address = __cvta_generic_to_shared(to);
  if constexpr (sizeof(T) == 8)
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.shared.b64 [%0], %1;}" ::"r"(address), "l"(bits), "r"(u32(wanted)));
  else if constexpr (sizeof(T) == 4)
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.shared.b32 [%0], %1;}" ::"r"(address), "r"(bits), "r"(u32(wanted)));
  else
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p st.shared.b%3 [%0], %1;}" ::"r"(address), "h"(u16(bits)), "r"(u32(wanted)), "n"(8 * sizeof(T)));
}

// Asks L2 for the aligned units from the one that holds `first` to the last that ends by `end`.
inline void prefetch_units(u64 first, u64 end) {
  if constexpr (ARCH >= 90) {
    const u32 bytes = (end & ~15) - (first & ~15);
    if (bytes) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first & ~15), "r"(bytes));
  }
}

// The vector that starts `shift` bytes into `words`, which hold up to 64 bytes more than it does.
template <class T, int N, int COUNT> __forceinline__ Raw<T, N> shifted(u32 (&words)[COUNT], u32 shift) {
  Raw<T, N> raw;
  UNROLLED for (int skip = 8; skip; skip /= 2) {
    if (skip >= COUNT - raw.WORDS || 4 * skip < sizeof(T)) continue;
    UNROLLED for (int i = 0; i < COUNT; i++)
      if (i + skip < COUNT) words[i] = shift & 4 * skip ? words[i + skip] : words[i];
  }
  UNROLLED for (int i = 0; i < raw.WORDS; i++)
    raw.words[i] = sizeof(T) < 4 ? __funnelshift_r(words[i], words[i + 1], 8 * shift) : words[i];
  return raw;
}

// Vectors of N elements along one line of an operand. access.rs tells what each Access means.
template <class T, Access A, int N> struct Line {
  static constexpr int SIZE = sizeof(T), UNIT = N * SIZE < 16 ? N * SIZE : 16;
  static constexpr int UNITS = N * SIZE / UNIT, PER_UNIT = UNIT / SIZE, UNIT_WORDS = (UNIT + 3) / 4;
  static constexpr bool SHIFTED = A == Access::Shifted || A == Access::Abutting, DENSE = SHIFTED || A == Access::Aligned;

  Bits<T>* first;
  i64 step;

  Line(const void* origin, i64 offset, i64 step) : first((Bits<T>*)origin + offset), step(DENSE ? 1 : step) {}

  // A staged line's step counts bytes, which spares each address an instruction.
  Bits<T>* staged(int at) const { return (Bits<T>*)((char*)first + at * int(step)); }

  // How many elements the line starts after an aligned address.
  int lead() const { return SHIFTED ? u64(first) % UNIT / SIZE : 0; }

  // Elements outside `span` come back as anything. Only units with an element inside it are read, so a load may
  // touch up to 15 bytes beside a view but never another page.
  __forceinline__ Raw<T, N> raw(i64 at, Span span) const {
    Raw<T, N> raw{};
    if constexpr (A == Access::Aligned) {
      UNROLLED for (int unit = 0; unit < UNITS; unit++)
        if (span.meets(unit * PER_UNIT, (unit + 1) * PER_UNIT))
          load_unit<UNIT>(raw.words + unit * UNIT_WORDS, (char*)(first + at) + unit * UNIT);
    } else if constexpr (SHIFTED) {
      const u32 shift = u64(first + at) % UNIT;
      const Span inside = Span{max(span.from, 0), min(span.to, N)}.after(-int(shift / SIZE));
      u32 words[(UNITS + 1) * UNIT_WORDS] = {};
      UNROLLED for (int unit = 0; unit <= UNITS; unit++)
        if (inside.meets(unit * PER_UNIT, (unit + 1) * PER_UNIT))
          load_unit<UNIT>(words + unit * UNIT_WORDS, (char*)(first + at) - shift + unit * UNIT);
      raw = shifted<T, N>(words, shift);
    } else if constexpr (A == Access::Staged) {
      UNROLLED for (int i = 0; i < N; i++) raw.put(i, *staged(at + i));
    } else if constexpr (A == Access::Strided) {
      UNROLLED for (int i = 0; i < N; i++) raw.put(i, span.has(i) ? first[(at + i) * step] : 0);
    } else {
      const Bits<T> bits = span.meets(0, N) ? *first : 0;
      UNROLLED for (int i = 0; i < N; i++) raw.put(i, bits);
    }
    return raw;
  }

  __forceinline__ Pack<Compute<T>, N> load(i64 at, Span span) const { return unpack(raw(at, span)); }

  // A shifted line takes stores only at its aligned addresses: `lead()` before a multiple of N.
  __forceinline__ void store(i64 at, Span span, const Raw<T, N>& raw) const {
    if (DENSE && span.covers(N)) {
      UNROLLED for (int unit = 0; unit < UNITS; unit++)
        store_unit<UNIT>((char*)(first + at) + unit * UNIT, raw.words + unit * UNIT_WORDS);
    } else if constexpr (DENSE && UNITS > 1) {
      const Line<T, A, PER_UNIT> units(first, at, 1);
      const auto parts = bit_cast<Pack<Raw<T, PER_UNIT>, UNITS>>(raw);
      UNROLLED for (int unit = 0; unit < UNITS; unit++) units.store(unit * PER_UNIT, span.after(unit * PER_UNIT), parts[unit]);
    } else if constexpr (A == Access::Staged) {
      UNROLLED for (int i = 0; i < N; i++) store_shared_if(span.has(i), staged(at + i), raw.get(i));
    } else if (span.meets(0, N)) {
      UNROLLED for (int i = 0; i < N; i++)
        if (span.has(i)) first[(at + i) * step] = raw.get(i);
    }
  }

  template <class From> __forceinline__ void store(i64 at, Span span, const Pack<From, N>& values) const {
    store(at, span, repack<T>(values));
  }
};
