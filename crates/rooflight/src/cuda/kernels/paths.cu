// Simulations. A thread takes every so many paths, one after another, with the state in its registers.
// It takes as many steps at a time as a Philox block has elements, so that it uses every word.
#include "expression.cuh"
#include "generators.cuh"
#include "moments.cuh"
#include "space.cuh"

constexpr int PER = PER_BLOCK<Real>;

using State = Pack<Real, STATE>;
// The state, the index, the normals and the uniforms.
using Inputs = Pack<Real, STATE + 1 + NORMALS + UNIFORMS>;

template <class... Values> Pack<Real, sizeof...(Values)> firsts(const Values&... values) { return {values[0]...}; }

struct Model : Scalars {
#define INPUT(number) splat<1>(inputs[number - X])
#define RETURN(...) return firsts(__VA_ARGS__)
  __forceinline__ State init() const { INIT }
  __forceinline__ State step(const Inputs& inputs) const { STEP }
  __forceinline__ Pack<Real, RESULTS> results(const State& inputs) const { RESULT }
};

struct Params {
  Model model;
  u64 seed, first, count, start, end, times;
  State* carried;
  Pack<Real, RESULTS>* out;
  MomentSink sink;
};

// The COUNT draws of each of the PER steps from `step` on. A pack cannot be empty.
template <Distribution D, int COUNT> __forceinline__ auto draws(const Philox& stream, u64 first, u32 step) {
  if constexpr (COUNT == 0) return Pack<Real, 1>{};
  else return draw_blocks<Real, D, COUNT>(stream, first / PER + step / PER * COUNT);
}

__forceinline__ State simulate(const Params& p, u32 path) {
  const auto trace = [&](u32 time, const State& state) {
    if constexpr (YIELD == Yield::TRAJECTORIES) p.out[path * p.times + time] = p.model.results(state);
  };
  State state = CARRIES && p.start ? p.carried[path] : p.model.init();
  if (p.start == 0) trace(0, state);
  const Philox stream{p.seed, p.first + path};
  const u32 end = p.end;
#pragma unroll 1
  for (u32 step = p.start; step < end; step += PER) {
    const auto normals = draws<Distribution::NORMAL, NORMALS>(stream, 0, step);
    const auto uniforms = draws<Distribution::OPEN_UNIFORM, UNIFORMS>(stream, FIRST_UNIFORM, step);
    UNROLLED for (int k = 0; k < PER; k++) {
      if (k && step + k >= end) break;
      Inputs inputs;
      UNROLLED for (int i = 0; i < STATE; i++) inputs[i] = state[i];
      inputs[STATE] = step + k;
      UNROLLED for (int i = 0; i < NORMALS; i++) inputs[STATE + 1 + i] = normals[k * NORMALS + i];
      UNROLLED for (int i = 0; i < UNIFORMS; i++) inputs[STATE + 1 + NORMALS + i] = uniforms[k * UNIFORMS + i];
      state = p.model.step(inputs);
      trace(step + k + 1, state);
    }
  }
  if constexpr (CARRIES) p.carried[path] = state;
  return state;
}

KERNEL(THREADS) {
  Pack<PowerSums, RESULTS> sums;
  u32 done = 0;
#pragma unroll 1
  for (u32 path = blockIdx.x * THREADS + threadIdx.x; path < u32(p.count); path += gridDim.x * THREADS, done++) {
    const auto results = p.model.results(simulate(p, path));
    if constexpr (YIELD == Yield::VALUES) p.out[path] = results;
    UNROLLED for (int i = 0; i < RESULTS; i++) {
      if (done == 0) sums[i].start_at(results[i]);
      sums[i].add(results[i]);
      sums[i].end_turn<Real>(done + 1, done + 1);
    }
  }
  if constexpr (YIELD == Yield::MOMENTS) {
    UNROLLED for (int i = 0; i < RESULTS; i++) p.sink.post(i, sums[i].central(done));
  }
}
