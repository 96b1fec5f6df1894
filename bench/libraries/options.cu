// The calls of simulations.py as anyone would write them on cuRAND's device API. Each leaves the sums of its payoffs and of
// their squares in `sums`, on the default stream, and returns 0 on success.
#include <curand_kernel.h>

constexpr int THREADS = 256;
constexpr int ASSETS = 50, MONTHS = 12, KNOTS = 64, STEPS = 128;

struct Tally {
  double sum = 0, squares = 0;

  template <class Real> __device__ void add(Real price) {
    const double payoff = fmax(price - 100, Real(0));
    sum += payoff, squares += payoff * payoff;
  }

  __device__ void post(double* sums) {
    for (int distance = 16; distance; distance /= 2)
      sum += __shfl_xor_sync(~0u, sum, distance), squares += __shfl_xor_sync(~0u, squares, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(sums, sum), atomicAdd(sums + 1, squares);
  }
};

using Stream = curandStatePhilox4_32_10_t;

__device__ Stream own_stream() {
  Stream stream;
  curand_init(1, blockIdx.x * THREADS + threadIdx.x, 0, &stream);
  return stream;
}

// As many normals as one block of words gives.
template <class Real> constexpr int PER_BLOCK = 16 / sizeof(Real);

__device__ void draw(Stream& stream, float* normals) {
  const float4 four = curand_normal4(&stream);
  normals[0] = four.x, normals[1] = four.y, normals[2] = four.z, normals[3] = four.w;
}

__device__ void draw(Stream& stream, double* normals) {
  const double2 two = curand_normal2_double(&stream);
  normals[0] = two.x, normals[1] = two.y;
}

// Calls `take` with this thread's first `count` normals, which is a multiple of 4.
template <class Real = float, class Take> __device__ void each_normal(int count, Take take) {
  Stream stream = own_stream();
  for (int done = 0; done < count; done += PER_BLOCK<Real>) {
    Real normals[PER_BLOCK<Real>];
    draw(stream, normals);
#pragma unroll
    for (int i = 0; i < PER_BLOCK<Real>; i++) take(normals[i]);
  }
}

__global__ void european_kernel(int per_thread, double* sums) {
  Tally tally;
  each_normal(per_thread, [&](float shock) { tally.add(100 * expf(0.03f + 0.2f * shock)); });
  tally.post(sums);
}

__global__ void asian_kernel(int steps, double* sums) {
  const float drift = 0.03f / steps, deviation = 0.2f / sqrtf(steps);
  float log = 0, growths = 0;
  each_normal(steps, [&](float shock) { log += drift + deviation * shock, growths += expf(log); });
  Tally tally;
  tally.add(100 * growths / steps);
  tally.post(sums);
}

template <class Real> struct Basket {
  Real factor[ASSETS][ASSETS], drifts[ASSETS];
};
__constant__ Basket<float> basket_of_floats;
__constant__ Basket<double> basket_of_doubles;
__device__ const Basket<float>& basket_of(float) { return basket_of_floats; }
__device__ const Basket<double>& basket_of(double) { return basket_of_doubles; }

template <class Real> __global__ void __launch_bounds__(THREADS) basket_kernel(double* sums) {
  const Basket<Real>& basket = basket_of(Real());
  Stream stream = own_stream();
  Real logs[ASSETS] = {}, total = 0;
#pragma unroll 1
  for (int month = 0; month < MONTHS; month++) {
    Real normals[ASSETS + PER_BLOCK<Real>];
#pragma unroll
    for (int j = 0; j < ASSETS; j += PER_BLOCK<Real>) draw(stream, normals + j);
#pragma unroll
    for (int i = 0; i < ASSETS; i++) {
      logs[i] += basket.drifts[i];
#pragma unroll
      for (int j = 0; j <= i; j++) logs[i] += basket.factor[i][j] * normals[j];
    }
  }
#pragma unroll
  for (int i = 0; i < ASSETS; i++) total += logs[i];
  Tally tally;
  tally.add(100 * exp(total / ASSETS));
  tally.post(sums);
}

template <class Real> __global__ void local_volatility_kernel(double* sums, const Real* __restrict__ knots, const Real* __restrict__ surface) {
  Real log = 0;
  each_normal<Real>(STEPS, [&](Real shock) {
    const Real x = fmin(fmax(log, knots[0]), knots[KNOTS - 1]);
    int left = 0;
#pragma unroll
    for (int stride = KNOTS / 2; stride; stride /= 2) left += knots[left + stride] < x ? stride : 0;
    const Real share = (x - knots[left]) / (knots[left + 1] - knots[left]);
    const Real deviation = surface[left] + share * (surface[left + 1] - surface[left]);
    log += deviation * (shock - Real(0.5) * deviation), surface += KNOTS;
  });
  Tally tally;
  tally.add(100 * exp(log));
  tally.post(sums);
}

template <class Real> int basket(int paths, double* sums, const Real* factor, const Real* drifts, const Basket<Real>& symbol) {
  cudaMemcpyToSymbolAsync(symbol, factor, sizeof symbol.factor, 0, cudaMemcpyDeviceToDevice);
  cudaMemcpyToSymbolAsync(symbol, drifts, sizeof symbol.drifts, sizeof symbol.factor, cudaMemcpyDeviceToDevice);
  basket_kernel<Real><<<paths / THREADS, THREADS>>>(sums);
  return cudaGetLastError();
}

extern "C" int european_float32(int paths, double* sums) {
  european_kernel<<<paths / 1024 / THREADS, THREADS>>>(1024, sums);
  return cudaGetLastError();
}

extern "C" int asian_float32(int paths, double* sums) {
  asian_kernel<<<paths / THREADS, THREADS>>>(256, sums);
  return cudaGetLastError();
}

extern "C" int basket_float32(int paths, double* sums, const float* factor, const float* drifts) {
  return basket(paths, sums, factor, drifts, basket_of_floats);
}

extern "C" int basket_float64(int paths, double* sums, const double* factor, const double* drifts) {
  return basket(paths, sums, factor, drifts, basket_of_doubles);
}

extern "C" int local_volatility_float32(int paths, double* sums, const float* knots, const float* surface) {
  local_volatility_kernel<<<paths / THREADS, THREADS>>>(sums, knots, surface);
  return cudaGetLastError();
}

extern "C" int local_volatility_float64(int paths, double* sums, const double* knots, const double* surface) {
  local_volatility_kernel<<<paths / THREADS, THREADS>>>(sums, knots, surface);
  return cudaGetLastError();
}
