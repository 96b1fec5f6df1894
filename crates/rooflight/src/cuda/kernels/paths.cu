// Simulations. A thread takes every so many paths, one after another, with the state in its registers.
// Unless they have many draws, it takes as many steps at a time as a Philox block has elements, to use every word.
#include "expression.cuh"
#include "generators.cuh"
#include "moments.cuh"
#include "space.cuh"
#include "tables.cuh"

constexpr int PER = PER_BLOCK<Real>;

using State = Pack<Real, STATE>;
// The state, the index, the normals, the uniforms and the mixed normals.
constexpr int FIRST_NORMAL = STATE + 1, FIRST_MIXED = FIRST_NORMAL + NORMALS + UNIFORMS;
using Inputs = Pack<Real, FIRST_MIXED + MIXED>;

template <class... Values> Pack<Real, sizeof...(Values)> firsts(const Values&... values) { return {values[0]...}; }

struct Model : Scalars {
  const Real* tables;

#define INPUT(number) splat<1>(inputs[number - X])
#define RETURN(...) return firsts(__VA_ARGS__)
  __forceinline__ State init(const State& inputs) const { INIT }
  __forceinline__ State step(const Inputs& inputs) const { STEP }
  __forceinline__ Pack<Real, RESULTS> results(const State& inputs) const { RESULT }
};

struct Params {
  Model model;
  u64 seed, first, count, start, end, times;
  const u32 (*points)[POINT_DIGITS][POINT_BASE];
  State* carried;
  Pack<Real, RESULTS>* out;
  MomentSink sink;
};

// Of a path's Sobol point, from the tables of one dimension.
__forceinline__ Real coordinate(const u32 (&digits)[POINT_DIGITS][POINT_BASE], u32 path) {
  u32 fraction = 0;
  UNROLLED for (int digit = 0; digit < POINT_DIGITS; digit++, path /= POINT_BASE) fraction ^= __ldg(&digits[digit][path % POINT_BASE]);
  if constexpr (same<Real, f32>) return rooflight::uniform<true>(fraction);
  else return (fraction + 0.5) * 0x1p-32;
}

// The COUNT draws of each of the STEPS_AT_ONCE steps from `step` on, and perhaps more. A pack cannot be empty.
template <Distribution D, int COUNT> __forceinline__ auto draws(const Params& p, u32 path, u32 step) {
  constexpr int WANTED = STEPS_AT_ONCE * COUNT;
  constexpr bool IS_NORMAL = D == Distribution::NORMAL;
  [[maybe_unused]] constexpr u64 first = IS_NORMAL ? 0 : FIRST_UNIFORM;
  [[maybe_unused]] const Philox stream{p.seed, p.first + path};
  if constexpr (COUNT == 0) {
    return Pack<Real, 1>{};
  } else if constexpr (SOBOL) {
    return pack_of<COUNT>([&](int i) {
      const Real uniform = coordinate(p.points[(step - u32(p.start)) * (NORMALS + UNIFORMS) + (IS_NORMAL ? 0 : NORMALS) + i], path);
      return IS_NORMAL ? op::Ndtri(uniform) : uniform;
    });
  } else if constexpr (WANTED % PER == 0) {
    return draw_blocks<Real, D, WANTED / PER>(stream, first / PER + step / STEPS_AT_ONCE * (WANTED / PER));
  } else {
    // They start within a block, at a multiple of GRAIN.
    constexpr int GRAIN = WANTED & -WANTED, BLOCKS = (WANTED + 2 * PER - GRAIN - 1) / PER;
    auto drawn = draw_blocks<Real, D, BLOCKS>(stream, first / PER + step * COUNT / PER);
    UNROLLED for (int shift = GRAIN; shift < PER; shift *= 2) {
      UNROLLED for (int i = 0; i + shift < BLOCKS * PER; i++) drawn[i] = step * COUNT & shift ? drawn[i + shift] : drawn[i];
    }
    return drawn;
  }
}

__shared__ __align__(16) Real weights[NORMALS * MIXED_PITCH + 1];

// The loads are volatile, or the compiler would take every weight out of the loop and then spill it.
__forceinline__ float4 weights_at(u32 address, f32) {
  float4 w;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(w.x), "=f"(w.y), "=f"(w.z), "=f"(w.w) : "r"(address));
  return w;
}

__forceinline__ double2 weights_at(u32 address, f64) {
  double2 w;
  asm volatile("ld.shared.v2.f64 {%0, %1}, [%2];" : "=d"(w.x), "=d"(w.y) : "r"(address));
  return w;
}

__forceinline__ void mix(Inputs& inputs) {
  const u32 first_weight = __cvta_generic_to_shared(weights);
#define WEIGHTS(first) weights_at(first_weight + first * u32(sizeof(Real)), Real())
  MIX
}

__forceinline__ State simulate(const Params& p, u32 path) {
  const auto trace = [&](u32 time, const State& state) {
    if constexpr (YIELD == Yield::TRAJECTORIES) p.out[path * p.times + time] = p.model.results(state);
  };
  State state{};
  if (HAS_STARTS || (CARRIES && p.start)) state = p.carried[path];
  if (!CARRIES || p.start == 0) trace(0, state = p.model.init(state));
  const u32 end = p.end;
#pragma unroll 1
  for (u32 step = p.start; step < end; step += STEPS_AT_ONCE) {
    const auto normals = draws<Distribution::NORMAL, NORMALS>(p, path, step);
    const auto uniforms = draws<Distribution::OPEN_UNIFORM, UNIFORMS>(p, path, step);
    UNROLLED for (int k = 0; k < STEPS_AT_ONCE; k++) {
      if (k && step + k >= end) break;
      Inputs inputs;
      UNROLLED for (int i = 0; i < STATE; i++) inputs[i] = state[i];
      inputs[STATE] = step + k;
      UNROLLED for (int i = 0; i < NORMALS; i++) inputs[FIRST_NORMAL + i] = normals[k * NORMALS + i];
      UNROLLED for (int i = 0; i < UNIFORMS; i++) inputs[FIRST_NORMAL + NORMALS + i] = uniforms[k * UNIFORMS + i];
      mix(inputs);
      state = p.model.step(inputs);
      trace(step + k + 1, state);
    }
  }
  if constexpr (CARRIES) p.carried[path] = state;
  return state;
}

KERNEL(THREADS) {
  if constexpr (MIXED > 0) {
    for (u32 i = threadIdx.x; i < NORMALS * MIXED_PITCH; i += THREADS) weights[i] = p.model.tables[i];
    __syncthreads();
  }
  Pack<PowerSums, RESULTS> sums;
  u32 done = 0;
#pragma unroll 1
  for (u32 path = blockIdx.x * THREADS + threadIdx.x; path < u32(p.count); path += gridDim.x * THREADS, done++) {
    const auto results = p.model.results(simulate(p, path));
    if constexpr (YIELD == Yield::VALUES) p.out[path] = results;
    UNROLLED for (int i = 0; i < RESULTS && YIELD == Yield::MOMENTS; i++) {
      if (done == 0) sums[i].start_at(results[i]);
      sums[i].add(results[i]);
      sums[i].end_turn<Real>(done + 1, done + 1);
    }
  }
  if constexpr (YIELD == Yield::MOMENTS) {
    UNROLLED for (int i = 0; i < RESULTS; i++) p.sink.post(i, sums[i].central(done));
  }
}
