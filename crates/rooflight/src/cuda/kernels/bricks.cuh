// A brick is a box of a call's elements, with a side on each axis. A block moves each operand's part of it through
// shared memory in that operand's own order, so no layout has a say in the arithmetic. The last axis runs along the
// lines, and a brick holds a piece of each of its own. The bricks of the same lines make a strip.
#pragma once
#include "rooms.cuh"

// Of an operand's elements, or 0 if it has no room.
constexpr int staged_size(int operand) { return STAGED_SIZES >> 4 * operand & 15; }
constexpr bool is_staged(int operand) { return staged_size(operand); }

template <int END> constexpr int ROOMS_BEFORE = ROOMS_BEFORE<END - 1> + is_staged(END - 1);
template <> constexpr int ROOMS_BEFORE<0> = 0;

struct Brick {
  Pack<i64, OPERANDS> offsets;  // Of its first element.
  u32 edges;                    // A bit for each axis along which it is the last.
  u32 strip, piece;
  Index first_line;
  int rows;  // In each of its lines.
};

// One line of a brick, from some row on.
struct BrickLine {
  // A staged operand has its origin in its room, at that row, and a step that counts bytes.
  Pack<void*, OPERANDS> origins;
  Pack<i64, OPERANDS> offsets, steps;
  Index number;  // Among all the call's lines.
  bool exists;
};

struct Bricks {
  void* origins[OPERANDS];
  struct {
    Divisor period, count;  // The blocks from one brick to the next along it, and the bricks.
    Divisor side;
    u64 last;  // The side of the last brick.
    u64 lines, strips;  // Strides in their numbers.
    i64 strides[OPERANDS];
  } axes[RANK + 1];
  Divisor lines;    // In a whole brick.
  u64 is_overlaid;  // Whether results take the place of other lines' elements.
#if HAS_ROOMS
  Room rooms[ROOMS_BEFORE<OPERANDS>];
#else
  static constexpr const Room* rooms = nullptr;
#endif

  u32 piece_length() const { return axes[RANK].side.value; }
  u32 pieces() const { return axes[RANK].count.value; }

  __forceinline__ Brick operator[](u32 block) const {
    Brick brick{};
    UNROLLED for (int axis = 0; axis <= RANK; axis++) {
      const auto& own = axes[axis];
      Index rest = block;
      own.period.divide(rest);
      const u32 place = own.count.divide(rest);
      const Index first = place * Index(own.side.value);
      const bool is_last = place + 1 == u32(own.count.value);
      brick.edges |= is_last << axis;
      UNROLLED for (int i = 0; i < OPERANDS; i++) brick.offsets[i] += first * own.strides[i];
      if (axis < RANK) brick.strip += place * u32(own.strips), brick.first_line += first * Index(own.lines);
      else brick.piece = place, brick.rows = is_last ? own.last : own.side.value;
    }
    return brick;
  }

  // Calls `visit(operand, room, origin)` for each staged operand, with the address of its part of the brick.
  template <int OPERAND = 0, class Visit> __forceinline__ void each_room(const Brick& brick, Visit visit) const {
    if constexpr (is_staged(OPERAND))
      visit(Known<OPERAND>{}, rooms[ROOMS_BEFORE<OPERAND>], (char*)origins[OPERAND] + brick.offsets[OPERAND] * staged_size(OPERAND));
    if constexpr (OPERAND + 1 < OPERANDS) each_room<OPERAND + 1>(brick, visit);
  }

  // `await_rooms` completes it.
  __forceinline__ void fetch(const Brick& brick) const {
    each_room(brick, [&](auto operand, const Room& room, char* origin) {
      if constexpr (!(STAGED_OUTPUTS >> operand.value & 1)) room.fetch(origin, brick.edges);
    });
  }

  __forceinline__ void store(const Brick& brick) const {
    if (STAGED_OUTPUTS) __syncthreads();
    each_room(brick, [&](auto operand, const Room& room, char* origin) {
      if constexpr (STAGED_OUTPUTS >> operand.value & 1) room.store<staged_size(operand.value)>(origin, brick.edges);
    });
  }

  // One that does not exist lies where the first does.
  __forceinline__ BrickLine line(const Brick& brick, Index number, int row = 0) const {
    Pack<u32, RANK> indices;
    bool exists = true;
    UNROLLED for (int axis = RANK - 1; axis >= 0; axis--) {
      indices[axis] = axis ? axes[axis].side.divide(number) : number;
      exists &= indices[axis] < u32(brick.edges >> axis & 1 ? axes[axis].last : axes[axis].side.value);
    }
    BrickLine line{{}, brick.offsets, {}, brick.first_line, exists};
    UNROLLED for (int axis = 0; axis < RANK; axis++) {
      if (!exists) indices[axis] = 0;
      line.number += indices[axis] * Index(axes[axis].lines);
      UNROLLED for (int i = 0; i < OPERANDS; i++) line.offsets[i] += indices[axis] * axes[axis].strides[i];
    }
    UNROLLED for (int i = 0; i < OPERANDS; i++) line.origins[i] = origins[i], line.steps[i] = axes[RANK].strides[i], line.offsets[i] += row * line.steps[i];
    each_room(brick, [&](auto operand, const Room& room, char* origin) {
      const int size = staged_size(operand.value);
      int step = int(room.pitches[RANK]) * size, offset = room.start(origin) + row * step;
      UNROLLED for (int axis = 0; axis < RANK; axis++) offset += indices[axis] * int(room.pitches[axis]) * size;
      // Or the compiler would multiply by the size again for each element.
      asm("" : "+r"(step));
      line.origins[operand.value] = shared_at(offset), line.offsets[operand.value] = 0, line.steps[operand.value] = step;
    });
    return line;
  }
};
