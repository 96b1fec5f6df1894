// Softmax down columns, in two passes: see columns.cuh for who owns what. With one chunk a block makes both, and
// the second comes from cache. With more, the second is another launch.
#include "columns.cuh"
#include "logits.cuh"
#include "normaliser.cuh"

struct Params {
  Logits logits;
  Columns<4> columns;
  i64 down[4];
  u64 revisiting;
};

// A reduction has no parameters of its own.
__shared__ Value shared_gain;

struct Gain {
  static Value value() { return GAINED ? shared_gain : 1; }
};

using R = LogSumExpOf<Value, Gain>;

KERNEL(THREADS, 2) {
  if constexpr (GAINED) {
    if (threadIdx.x + threadIdx.y == 0) shared_gain = p.logits.gain;
    __syncthreads();
  }
  const auto share = p.columns.share();
  const auto& steps = p.columns.across.steps;
  const auto offsets = [&](Index row) {
    return pack_of<4>([&](int i) { return share.vector.offsets[i] + i64(row) * p.down[i]; });
  };
  const auto fetch = [&](Index row) { return p.logits.fetch(offsets(row), steps, share.vector.at, share.span); };
  const auto adjust = [&](const Logits::Fetched& fetched) { return p.logits.adjust(fetched); };

  Pack<R::State, VECTOR> totals;
  if (p.revisiting) totals = p.columns.stored<R::State>(share.strip, 0);
  else if (!p.columns.fold<R>(share, totals, fetch, adjust) || p.columns.chunks > 1) return;

  const auto normalisers = each([](R::State total) { return Normaliser<Value, LOG>(total.top, Gain::value(), total.sum * (1 << HEADROOM<Value>)); }, totals);
  p.columns.for_batches(share, [&](Index first, int count) {
    const auto fetched = pack_of<DEPTH>([&](int k) { return fetch(first + min(k, count - 1) * blockDim.y); });
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      if (k >= count) break;
      const Line<Out, OUT_ACCESS, VECTOR> out(p.logits.out, offsets(first + k * blockDim.y)[OUT], steps[OUT]);
      out.store(share.vector.at, share.span, each([](Normaliser<Value, LOG> of, Value z) { return of(z); }, normalisers, adjust(fetched[k])));
    }
  });
}
