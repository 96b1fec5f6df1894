// A scan of the rows that a block holds at once. See pieces.cuh for who owns what. A thread walks a group twice: for
// its total, and then from the state before it for the results.
#pragma once
#include "groups.cuh"
#include "piece_trees.cuh"
#include "walkers.cuh"

// Folds any number of steps without drifting. A linear step is wide already.
struct Steps {
  using Step = ::Step;
  using Sum = Either<LINEAR, Step, R::Carry>;

  static Sum none() { return R::identity(); }
  template <class S> static S add(S sum, Step step) {
    if constexpr (LINEAR) return R::combine(sum, step);
    else return R::advance(sum, step);
  }
};

// `start_of(part)` gives the state before a segment of the thread's column, if that `exists`.
template <class Column, class StartOf>
__forceinline__ void scan_turn(const Column& column, const Groups& groups, const PieceTrees<Steps>& trees, Index strip, u32 tile,
                               const Turn& turn, u32 launch, bool exists, StartOf start_of) {
  // Of each layer's last group, if its segment goes on. Then the same from the start of its piece.
  __shared__ Step steps[LAYERS][COLUMNS];
  const int layer = threadIdx.x / COLUMNS;
  Step total = R::identity();
  if (layer < groups.layers()) {
    const Part part = groups.last_part(layer);
    if (const int row = groups.start_in(layer, part); row + DEPTH < part.end) total = column.total(row);
    steps[layer][column.number] = total;
  }
  __syncthreads();

  Steps::Sum sum = Steps::none();
  if (layer == 0) {
#pragma unroll(LINEAR ? 1 : 4)
    for (int own = 0; own < groups.layers(); own++) {
      if (SEGMENTED && groups.last_part(own).start >= own * DEPTH) sum = Steps::none();
      steps[own][column.number] = sum = Steps::add(sum, steps[own][column.number]);
    }
  }
  trees.look_back(strip, tile, turn, sum, true, launch);
  __syncthreads();

  if (exists) {
    groups.of_layer(layer, [&](int row, int count, Part part) {
      const State start = start_of(part);
      const u32 piece = turn.resumes(part) ? turn.piece : 0;
      const auto after = [&](Step step) { return R::after(start, trees.through(piece, column.number, step)); };
      Ends<State> ends{start, unordered<State>()};
      if (row > part.start || piece) ends.before = after(row > part.start ? steps[layer - 1][column.number] : R::identity());
      const bool is_followed = R::RISES && row + DEPTH < part.end;
      if (is_followed) ends.after = after(steps[layer][column.number]);
      column.scan(row, count, ends, is_followed ? total : unordered<Step>());
    });
  }
}
