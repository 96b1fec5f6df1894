// Folding down columns.
//
// A thread owns a vector of neighbouring columns. A block is a strip of blockDim.x such vectors by a chunk of rows,
// which its blockDim.y layers take in turn, DEPTH at a time. The last block of a strip to finish folds its chunks.
#pragma once
#include "grid.cuh"
#include "memory.cuh"
#include "space.cuh"

template <int OPERANDS> struct Columns {
  Vectors<RANK, OPERANDS> across;
  u64 height, chunk_height, chunks;
  Divisor strips;
  void* states;   // A vector of them for each chunk of each thread across.
  u32* counters;  // One per strip.

  struct Share {
    typename Vectors<RANK, OPERANDS>::Vector vector;
    Span span;
    u32 strip, chunk;
    Index first_row, end_row;
  };

  __forceinline__ Share share() const {
    Index chunk = blockIdx.x;
    const u32 strip = strips.divide(chunk);
    const auto vector = across[Index(strip) * blockDim.x + threadIdx.x];
    const Index first = chunk * Index(chunk_height), end = min(first + Index(chunk_height), Index(height));
    return {vector, Span::of(vector.at, vector.length), strip, u32(chunk), first + threadIdx.y, end};
  }

  // Calls `visit(first, count)` for each batch of this thread's rows: first, first + blockDim.y, ...
  template <class Visit> static __forceinline__ void for_batches(const Share& share, Visit visit) {
    for (Index first = share.first_row; first < share.end_row; first += DEPTH * blockDim.y)
      visit(first, int(min((share.end_row - first - 1 >> __ffs(blockDim.y) - 1) + 1, Index(DEPTH))));
  }

  template <class State> Pack<State, VECTOR>& stored(u32 strip, u32 chunk) const {
    static_assert(sizeof(State) <= STATE_BYTES);
    return ((Pack<State, VECTOR>*)states)[(strip * chunks + chunk) * blockDim.x + threadIdx.x];
  }

  // Folds each column of `fetch(row)`, which `convert` turns into values. Returns true in the block that has the
  // whole columns' states, in all its layers. With several chunks they are also stored as the first chunk's.
  template <class R, class Fetch, class Convert>
  __forceinline__ bool fold(const Share& share, Pack<typename R::State, VECTOR>& totals, Fetch fetch, Convert convert) const {
    using State = typename R::State;
    totals = splat<VECTOR>(R::identity());
    for_batches(share, [&](Index first, int count) {
      // Rows past the end read the last one again, so that no branch parts the loads.
      const auto fetched = pack_of<DEPTH>([&](int k) { return fetch(first + min(k, count - 1) * blockDim.y); });
      const auto rows = each(convert, fetched);
      UNROLLED for (int i = 0; i < VECTOR; i++) {
        const auto column = padded(pack_of<DEPTH>([&](int k) { return rows[k][i]; }), {0, count}, R::pad(rows[0][i]));
        totals[i] = R::combine(totals[i], R::lift(column, count, [&](int k) { return first + k * blockDim.y; }));
      }
    });
    across_layers<R>(totals);
    if (chunks == 1) return true;

    if (threadIdx.y == 0) stored<State>(share.strip, share.chunk) = totals;
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x + threadIdx.y == 0 && arrives_last(counters + share.strip, chunks))) return false;
    totals = splat<VECTOR>(R::identity());
#pragma unroll(sizeof(totals) > 32 ? 1 : 4)
    for (u32 chunk = threadIdx.y; chunk < chunks; chunk += blockDim.y)
      totals = each(R::combine, totals, stored<State>(share.strip, chunk));
    across_layers<R>(totals);
    if (threadIdx.y == 0) stored<State>(share.strip, 0) = totals;
    return true;
  }

  template <class R> static __forceinline__ void across_layers(Pack<typename R::State, VECTOR>& totals) {
    if (blockDim.y == 1) return;
    __shared__ typename R::State shared[VECTOR][THREADS];
    const u32 thread = threadIdx.y * blockDim.x + threadIdx.x;
    UNROLLED for (int i = 0; i < VECTOR; i++) shared[i][thread] = totals[i];
#pragma unroll 1
    for (u32 half = THREADS / 2; half >= blockDim.x; half /= 2) {
      __syncthreads();
      if (thread >= half) continue;
      UNROLLED for (int i = 0; i < VECTOR; i++) shared[i][thread] = R::combine(shared[i][thread], shared[i][thread + half]);
    }
    __syncthreads();
    totals = pack_of<VECTOR>([&](int i) { return shared[i][threadIdx.x]; });
  }
};
