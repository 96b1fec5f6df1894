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
};

// Keeps memory busy while blocks wait: each warp brings its share of a later stretch of a dense matrix into L2.
struct Prefetch {
  u64 low, high, first;  // Addresses.
  i64 share;             // In bytes, and negative where the matrix is read from its end.

  void operator()(u32 block) const {
    const u64 from = first + (i64(block) * (THREADS / WARP) + threadIdx.x / WARP) * share, to = from + max(share, -share);
    if (threadIdx.x % WARP == 0 && low <= from && from < high && to < high) prefetch_units(from, to);
  }
};

template <class T> struct alignas(VECTOR_BYTES) PanelMemory {
  // With room for a unit's overhang at either end.
  Bits<T> cells[(TRANSPOSED ? COLUMN_PITCH : PIECE) * COLUMNS + 2 * VECTOR_BYTES / sizeof(T)];
};

// The same unit in an operand and in its panel.
struct Twins {
  void *global, *shared;
};

// Starts to copy `twins(k)` into shared memory for each k below `count`.
template <int BYTES, class TwinsOf> __forceinline__ void fetch_units(int count, TwinsOf twins) {
  if constexpr (ARCH >= 80 && BYTES >= 4) {
#pragma unroll 4
    for (int k = 0; k < count; k++) {
      const Twins unit = twins(k);
      const u32 to = __cvta_generic_to_shared(unit.shared);
      if constexpr (BYTES == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(unit.global));
      else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(unit.global), "n"(BYTES));
    }
  } else {
    using Unit = Either<BYTES == 16, uint4, Bits<char[BYTES]>>;
    constexpr int BATCH = BYTES <= 4 ? 16 : 64 / BYTES;
#pragma unroll 1
    for (int first = 0; first < count; first += BATCH) {
      // Past the end it copies the last one again, so that no branch parts the loads.
      const auto units = pack_of<BATCH>([&](int k) { return *(const Unit*)twins(min(first + k, count - 1)).global; });
      UNROLLED for (int k = 0; k < BATCH; k++) *(Unit*)twins(min(first + k, count - 1)).shared = units[k];
    }
  }
}

template <int BYTES, class TwinsOf> __forceinline__ void store_units(int count, TwinsOf twins) {
#pragma unroll 4
  for (int k = 0; k < count; k++) {
    const Twins unit = twins(k);
    u32 words[(BYTES + 3) / 4];
    load_unit<BYTES>(words, (const char*)unit.shared);
    store_unit<BYTES>((char*)unit.global, words);
  }
}

// Waits for the whole block's fetches.
inline void await_panels() {
  if constexpr (ARCH >= 80) asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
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

  // Calls `move(count, twins)` with this thread's units, which lie under each other.
  template <class Move> __forceinline__ void by_columns(Move move) const {
    constexpr int ACROSS = COLUMNS / UNIT, STEP = THREADS / ACROSS;
    const int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * UNIT;
    if (row >= STEP || !strips.has(strip, column)) return;
    const i64 down = strips.down[operand];
    Bits<T>*const global = first + strips.offsets(strip, column)[operand] + row * down, *const shared = cell(row, column);
    move(count_below(rows, row, STEP), [&](int k) { return Twins{global + k * (STEP * down), shared + k * (STEP * PITCH)}; });
  }

  // The same for the vectors of a flat panel from `from` to before `to`.
  template <class Move> __forceinline__ void by_vectors(int from, int to, Move move) const {
    const int own = from + threadIdx.x;
    uint4 *const global = (uint4*)(lowest() - lead) + own, *const shared = (uint4*)memory + own;
    move(count_below(to, own, THREADS), [&](int k) { return Twins{global + k * THREADS, shared + k * THREADS}; });
  }

 public:
  template <class Element>
  __forceinline__ Panel(PanelMemory<Element>& memory, const Strips<OPERANDS>& strips, const void* origin, int operand, Index strip, const Turn& turn)
      : strips(strips), operand(operand), rows(turn.rows), strip(strip), first((Bits<T>*)origin + turn.first * strips.down[operand]),
        memory((Bits<T>*)memory.cells), lead(own_lead()) {}

  // Makes each element take the place of the other panel's.
  template <class Other> void overlay(const Other& other) { lead = other.cell(0, 0) - top() - memory; }

  Bits<T>* cell(int row, int column) const { return memory + lead + top() + row * PITCH + column * COLUMN_PITCH; }
  Compute<T> get(int row, int column) const { return unpack(bit_cast<Raw<T, 1>>(*cell(row, column)))[0]; }
  template <class From> void set(int row, int column, From value) const { *cell(row, column) = repack<T>(splat<1>(value)).get(0); }

  // `await_panels` completes it.
  __forceinline__ void fetch() const {
    if constexpr (FLAT) {
      by_vectors(0, (lead + rows * COLUMNS + PER_VECTOR - 1) / PER_VECTOR, [](int count, auto twins) { fetch_units<VECTOR_BYTES>(count, twins); });
    } else if constexpr (TRANSPOSED) {
      // Neighbouring threads take neighbouring rows.
      const int columns = min(Index(strips.lines.count) - strip * COLUMNS, Index(COLUMNS));
      const u32 reciprocal = (1u << 31) / rows + 1;
      fetch_units<SIZE>(count_below(columns * rows, threadIdx.x, THREADS), [&](int k) {
        const u32 number = threadIdx.x + k * THREADS, column = __umulhi(2 * number, reciprocal), row = number - column * rows;
        return Twins{first + strips.offsets(strip, column)[operand] + row * strips.down[operand], cell(row, column)};
      });
    } else {
      by_columns([](int count, auto twins) { fetch_units<UNIT * SIZE>(count, twins); });
    }
  }

  __forceinline__ void store() const {
    if (!FLAT || lead != own_lead()) return by_columns([](int count, auto twins) { store_units<UNIT * SIZE>(count, twins); });
    const int end = lead + rows * COLUMNS, from = lead > 0, to = max(end / PER_VECTOR, from);
    by_vectors(from, to, [](int count, auto twins) { store_units<VECTOR_BYTES>(count, twins); });
    // What lies before the first whole vector, and after the last.
    const int at = threadIdx.x < PER_VECTOR ? threadIdx.x : (to - 1) * PER_VECTOR + threadIdx.x;
    if (threadIdx.x < PER_VECTOR ? from && lead <= at && at < end : at < end) lowest()[at - lead] = memory[at];
  }
};
