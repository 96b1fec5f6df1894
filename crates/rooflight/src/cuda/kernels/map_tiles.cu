// Elementwise expressions with transposed inputs, in one pass. A block owns a square tile. It loads the inputs that
// are dense down the tile in that direction, and turns them in shared memory.
#include "program.cuh"

struct Params {
  Arguments arguments;
  Space<RANK, OPERANDS + 2> tiles;  // The last two offsets are the tile's first row and column.
  i64 height, width;
  i64 down[OPERANDS], along[OPERANDS];
};

constexpr int PER_LINE = TILE / VECTOR, DEPTH = TILE * PER_LINE / THREADS;
constexpr int PITCH = TILE + 1;  // Spreads a column over the banks.

struct Square {
  Pack<i64, OPERANDS + 2> offsets;
  int rows, columns;

  // A thread's vector k lies at `at()` on line `line(k)`, be that a row or a column.
  static int line(int k) { return (k * THREADS + threadIdx.x) / PER_LINE; }
  static int at() { return threadIdx.x % PER_LINE * VECTOR; }
  static Span span(int k, int lines, int length) { return {0, line(k) < lines ? length - at() : 0}; }

  template <int OPERAND, class T, Access A, class Source>
  __forceinline__ Pack<Raw<T, VECTOR>, DEPTH> load(const Params& p) const {
    constexpr bool TURNED = TRANSPOSED >> OPERAND & 1;
    const i64 between = TURNED ? p.along[OPERAND] : p.down[OPERAND], step = TURNED ? p.down[OPERAND] : p.along[OPERAND];
    return pack_of<DEPTH>([&](int k) {
      const auto from = INPUT_LINE(p.arguments, offsets[OPERAND] + line(k) * between, step, OPERAND, T, A, Source);
      return from.raw(at(), TURNED ? span(k, columns, rows) : span(k, rows, columns));
    });
  }

  template <int OPERAND, class T> static __forceinline__ void turn(Pack<Raw<T, VECTOR>, DEPTH>& vectors) {
    if constexpr (TRANSPOSED >> OPERAND & 1) {
      __shared__ Bits<T> tile[TILE * PITCH];
      using Shared = Line<T, Access::Strided, VECTOR>;
      UNROLLED for (int k = 0; k < DEPTH; k++) Shared(tile, line(k), PITCH).store(at(), {0, VECTOR}, vectors[k]);
      __syncthreads();
      UNROLLED for (int k = 0; k < DEPTH; k++) vectors[k] = Shared(tile, line(k) * PITCH, 1).raw(at(), {0, VECTOR});
    }
  }
};

KERNEL(THREADS) {
  const auto offsets = p.tiles.locate(blockIdx.x).offsets;
  const int rows = min(p.height - offsets[OPERANDS], i64(TILE)), columns = min(p.width - offsets[OPERANDS + 1], i64(TILE));
  const Square square{offsets, rows, columns};

#define LOAD(operand, ...) auto input##operand = square.load<operand, __VA_ARGS__>(p);
#define TURN(operand, ...) square.turn<operand>(input##operand);
#define PICK(operand, ...) input##operand[k],
  EACH_INPUT(LOAD)
  EACH_INPUT(TURN)
  UNROLLED for (int k = 0; k < DEPTH; k++) {
    const Line<Out, OUT_ACCESS, VECTOR> out(p.arguments.origins[OUT], offsets[OUT] + square.line(k) * p.down[OUT], p.along[OUT]);
    out.store(square.at(), square.span(k, rows, columns), p.arguments.evaluate({EACH_INPUT(PICK)}));
  }
}
