// Scans over bricks, for lines that are misaligned columns or that lie in another order in each operand.
#include "bricks.cuh"
#include "scan_turns.cuh"

struct Params {
  Bricks bricks;
  Recurrence recurrence;
  PieceTrees<Steps> trees;
};

// An operand's part of a line, in its room.
template <class T> struct StagedColumn {
  Line<T, Access::Staged, 1> own;

  StagedColumn(const BrickLine& line, int operand) : own(line.origins[operand], line.offsets[operand], line.steps[operand]) {}

  Compute<T> get(int row, int) const { return value_of<T>(*own.staged(row)); }
  template <class From> void set(int row, int, From value) const { *own.staged(row) = repack<T>(splat<1>(value)).get(0); }
};

using Column = Walker<StagedColumn<In>, StagedColumn<Factor>, StagedColumn<Out>>;

__forceinline__ Column column_of(const Params& p, const BrickLine& line) {
  constexpr int FACTORS = FACTOR % OPERANDS;
  const StagedColumn<Factor> factors(line, FACTORS);
  return {{line, X}, factors, {line, OUT}, threadIdx.x % COLUMNS, HAS_FACTORS && !STAGES_FACTORS ? Plain(factors.get(0, 0)) : p.recurrence.factor};
}

// The block takes the pieces of its strip in turn, and fetches each while it stores the one before.
template <int LINES> __forceinline__ void march(const Params& p) {
  __shared__ Steps::Sum sums[LINES];
  const u32 pieces = p.bricks.pieces();
#pragma unroll 1
  for (u32 piece = 0; piece <= pieces; piece++) {
    const u32 next = blockIdx.x * pieces + piece;
    if (piece < pieces) p.bricks.fetch(p.bricks[next]);
    if (piece) p.bricks.store(p.bricks[next - 1]);
    if (piece == pieces) return;
    const Brick brick = p.bricks[next];
    await_rooms();
#pragma unroll 1
    for (u32 number = threadIdx.x; number < u32(p.bricks.lines.value); number += BLOCK) {
      const BrickLine line = p.bricks.line(brick, number);
      if (!line.exists) continue;
      const Column column = column_of(p, line);
      const State start = p.recurrence.start(line.offsets);
      const Steps::Sum before = piece ? sums[number] : Steps::none();
      Ends<State> ends{piece ? R::after(start, Step(before)) : start, unordered<State>()};
      Step total = unordered<Step>();
      if (piece + 1 < pieces) {
        total = column.total(0);
        const Steps::Sum after = sums[number] = Steps::add(before, total);
        if (R::RISES) ends.after = R::after(start, Step(after));
      }
      column.scan(0, brick.rows, ends, total);
    }
    __syncthreads();
  }
}

KERNEL(BLOCK, RESIDENT) {
  if constexpr (MARCHES) return march<MARCHES ? MARCHING_LINES : 1>(p);
  const Ticket ticket = p.trees.take_ticket();
  const Brick brick = p.bricks[ticket.number];
  p.bricks.fetch(brick);
  if constexpr (LAYERS == 1 && !LEVELS) {
    await_rooms();
#pragma unroll 1
    for (u32 number = threadIdx.x; number < u32(p.bricks.lines.value); number += BLOCK) {
      const BrickLine line = p.bricks.line(brick, number);
      if (line.exists) column_of(p, line).scan(0, brick.rows, {p.recurrence.start(line.offsets), unordered<State>()}, unordered<Step>());
    }
  } else {
    p.trees.prefetch(brick.strip, brick.piece);
    const BrickLine line = p.bricks.line(brick, threadIdx.x % COLUMNS);
    const Column column = column_of(p, line);
    const Cuts whole{};
    const Turn turn{0, brick.rows, LEVELS ? brick.piece : 0, LEVELS && brick.piece + 1 < p.bricks.pieces()};
    await_rooms();
    scan_turn(column, Groups(whole, turn), p.trees, brick.strip, brick.piece, turn, ticket.launch, line.exists,
              [&](Part) { return p.recurrence.start(line.offsets); });
  }
  p.bricks.store(brick);
}
