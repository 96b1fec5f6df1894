// The rows of a turn in shared memory. Threads move them in whatever order suits the operand, and each then walks one
// column of them, so alignment, strides and the strip's width have no say in the arithmetic.
#pragma once
#include "memory.cuh"
#include "pieces.cuh"

// The elements from one row of a panel to the next, and from one column to the next. They follow x: its lines are
// rows if it is TRANSPOSED, and it is read from its end if it is FLIPPED.
constexpr int PITCH = TRANSPOSED ? 1 : FLIPPED ? -COLUMNS : COLUMNS, COLUMN_PITCH = TRANSPOSED ? PIECE | 1 : 1;

template <int OPERANDS> struct Strips {
  Space<RANK, OPERANDS> lines;
  i64 down[OPERANDS];
  Divisor count;

  bool has(Index strip, u32 column) const { return strip * COLUMNS + column < Index(lines.count); }
  Pack<i64, OPERANDS> offsets(Index strip, u32 column) const { return lines.locate(strip * COLUMNS + column).offsets; }

  // Where an operand's rows abut, a tile's rows of the lines that lie side by side are one stretch of memory, of which
  // each strip asks L2 for its share. Memory serves that faster than it does strips, and is busy while blocks wait.
  template <class T> __forceinline__ void prefetch(const void* origin, int operand, i64 height, Index block) const {
    const Index strip = count.divide(block);
    const i64 first = i64(block) * PIECE, rows = min(height - first, i64(PIECE)), width = max(down[operand], -down[operand]);
    if (ARCH < 90 || rows <= 0) return;
    const auto line = lines.locate(strip * COLUMNS);
    const i64 column = width == 1 ? 0 : line.innermost, lowest = down[operand] < 0 ? first + rows - 1 : first;
    const T* const stretch = (const T*)origin + line.offsets[operand] - column + lowest * down[operand];
    prefetch_units(u64(stretch + column * rows), u64(stretch + min(column + COLUMNS, width) * rows));
  }
};

template <class T> struct alignas(VECTOR_BYTES) PanelMemory {
  // With room for a unit's overhang at either end.
  Bits<T> cells[(TRANSPOSED ? COLUMN_PITCH : PIECE + SLACK) * COLUMNS + 2 * VECTOR_BYTES / sizeof(T)];
};

// The same unit in an operand and in its panel.
struct Twins {
  void *global, *shared;
};

template <int BYTES> using Unit = Either<BYTES == 16, uint4, Bits<char[BYTES]>>;

// Calls `take(units, left)` with the next BATCH, of which the first `left` exist, until there have been `count`.
template <int BATCH, class Next, class Take> __forceinline__ void in_batches(int count, Next next, Take take) {
#pragma unroll 1
  for (; count > 0; count -= BATCH) take(pack_of<BATCH>([&](int) { return next(); }), count);
}

// Starts to copy the next `count` units into shared memory.
template <int BYTES, class Next> __forceinline__ void fetch_units(int count, Next next) {
  constexpr bool IS_ASYNC = ARCH >= 80 && BYTES >= 4;
  constexpr int BATCH = IS_ASYNC ? 9 : BYTES <= 4 ? 24 : 96 / BYTES;
  in_batches<BATCH>(count, next, [](const Pack<Twins, BATCH>& units, int left) {
    if constexpr (IS_ASYNC) {
      UNROLLED for (int k = 0; k < BATCH; k++) {
        const u32 to = __cvta_generic_to_shared(units[k].shared);
        if constexpr (BYTES == 16)
          asm volatile("{.reg .pred p; setp.gt.s32 p, %2, %3; @p cp.async.cg.shared.global [%0], [%1], 16;}"
                       ::"r"(to), "l"(units[k].global), "r"(left), "r"(k));
        else
          asm volatile("{.reg .pred p; setp.gt.s32 p, %2, %3; @p cp.async.ca.shared.global [%0], [%1], %4;}"
                       ::"r"(to), "l"(units[k].global), "r"(left), "r"(k), "n"(BYTES));
      }
    } else {
      Unit<BYTES> held[BATCH];
      UNROLLED for (int k = 0; k < BATCH; k++) if (k < left) held[k] = *(const Unit<BYTES>*)units[k].global;
      UNROLLED for (int k = 0; k < BATCH; k++) if (k < left) *(Unit<BYTES>*)units[k].shared = held[k];
    }
  });
}

template <int BYTES, class Next> __forceinline__ void store_units(int count, Next next) {
  constexpr int BATCH = 9;
  in_batches<BATCH>(count, next, [](const Pack<Twins, BATCH>& units, int left) {
    UNROLLED for (int k = 0; k < BATCH; k++) if (k < left) *(Unit<BYTES>*)units[k].global = *(const Unit<BYTES>*)units[k].shared;
  });
}

// Waits for the whole block's fetches.
inline void await_panels() {
  if constexpr (ARCH >= 80) asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// Closes a group of this thread's fetches, and waits for all but the latest few groups.
template <int LATEST> void await_all_but() {
  if constexpr (ARCH >= 80) asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
}

// How many of `own`, `own + step`, ... are below `end`.
inline int count_below(int end, int own, int step) { return u32(end - own + step - 1) / step; }

// An operand's rows of a turn. They move UNIT elements at a time. If they are FLAT they abut, and move as aligned
// vectors, for which the panel starts as far into a vector as they do.
template <class T, int UNIT, bool FLAT, int OPERANDS> class Panel {
  static constexpr int SIZE = sizeof(T), PER_VECTOR = VECTOR_BYTES / SIZE;

  const Strips<OPERANDS>& strips;
  const int operand, rows;
  const Index strip;
  Bits<T>* const first;  // The operand's origin, moved to the turn's first row.
  Bits<T>* memory;
  int lead;

  int top() const { return FLIPPED ? (rows - 1) * COLUMNS : 0; }
  Bits<T>* lowest() const { return first + strips.offsets(strip, 0)[operand] - top(); }
  int own_lead() const { return FLAT ? u64(lowest()) % VECTOR_BYTES / SIZE : 0; }

  // Calls `move(count, next)` with this thread's units, which lie under each other.
  template <class Move> __forceinline__ void by_columns(Move move) const {
    constexpr int ACROSS = COLUMNS / UNIT, STEP = BLOCK / ACROSS;
    const int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * UNIT;
    if (row >= STEP || !strips.has(strip, column)) return;
    const i64 down = strips.down[operand];
    Cursor<Bits<T>> global{first + strips.offsets(strip, column)[operand] + row * down, STEP * down};
    Bits<T>* shared = cell(row - STEP, column);
    move(count_below(rows, row, STEP), [&] { return Twins{global.next(), shared += STEP * PITCH}; });
  }

  // The same for the vectors of a flat panel from `from` to before `to`.
  template <class Move> __forceinline__ void by_vectors(int from, int to, Move move) const {
    const int own = from + threadIdx.x;
    uint4 *global = (uint4*)(lowest() - lead) + own - BLOCK, *shared = (uint4*)memory + own - BLOCK;
    move(count_below(to, own, BLOCK), [&] { return Twins{global += BLOCK, shared += BLOCK}; });
  }

 public:
  template <class Element>
  __forceinline__ Panel(PanelMemory<Element>& memory, const Strips<OPERANDS>& strips, const void* origin, int operand, Index strip, const Turn& turn)
      : strips(strips), operand(operand), rows(turn.rows), strip(strip), first((Bits<T>*)origin + turn.first * strips.down[operand]),
        memory((Bits<T>*)memory.cells), lead(own_lead()) {}

  // Makes each element take the place of the other panel's.
  template <class Other> void overlay(const Other& other) { lead = other.cell(0, 0) - top() - memory; }

  Bits<T>* cell(int row, int column) const { return memory + lead + top() + row * PITCH + column * COLUMN_PITCH; }
  Compute<T> get(int row, int column) const { return value_of<T>(*cell(row, column)); }
  template <class From> void set(int row, int column, From value) const { *cell(row, column) = repack<T>(splat<1>(value)).get(0); }

  // `await_panels` completes it.
  __forceinline__ void fetch() const {
    if constexpr (FLAT) {
      by_vectors(0, (lead + rows * COLUMNS + PER_VECTOR - 1) / PER_VECTOR, [](int count, auto next) { fetch_units<VECTOR_BYTES>(count, next); });
    } else if constexpr (TRANSPOSED) {
      // Neighbouring threads take neighbouring rows.
      const int columns = min(Index(strips.lines.count) - strip * COLUMNS, Index(COLUMNS));
      const u32 reciprocal = (1u << 31) / rows + 1;
      u32 number = threadIdx.x;
      fetch_units<SIZE>(count_below(columns * rows, number, BLOCK), [&] {
        const u32 column = __umulhi(2 * number, reciprocal), row = number - column * rows;
        number += BLOCK;
        return Twins{first + strips.offsets(strip, column)[operand] + row * strips.down[operand], cell(row, column)};
      });
    } else {
      by_columns([](int count, auto next) { fetch_units<UNIT * SIZE>(count, next); });
    }
  }

  __forceinline__ void store() const {
    if (!FLAT || lead != own_lead()) return by_columns([](int count, auto next) { store_units<UNIT * SIZE>(count, next); });
    const int end = lead + rows * COLUMNS, from = lead > 0, to = max(end / PER_VECTOR, from);
    by_vectors(from, to, [](int count, auto next) { store_units<VECTOR_BYTES>(count, next); });
    // What lies before the first whole vector, and after the last.
    const int at = threadIdx.x < PER_VECTOR ? threadIdx.x : (to - 1) * PER_VECTOR + threadIdx.x;
    if (threadIdx.x < PER_VECTOR ? from && lead <= at && at < end : at < end) lowest()[at - lead] = memory[at];
  }
};
