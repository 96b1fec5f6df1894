// The two options as anyone would write them on cuRAND's device API. Each leaves the sums of its payoffs and of
// their squares in `sums`, on the default stream, and returns 0 on success.
#include <curand_kernel.h>

constexpr int THREADS = 256;

struct Tally {
  double sum = 0, squares = 0;

  __device__ void add(float price) {
    const double payoff = fmaxf(price - 100, 0);
    sum += payoff, squares += payoff * payoff;
  }

  __device__ void post(double* sums) {
    for (int distance = 16; distance; distance /= 2)
      sum += __shfl_xor_sync(~0u, sum, distance), squares += __shfl_xor_sync(~0u, squares, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(sums, sum), atomicAdd(sums + 1, squares);
  }
};

// Calls `take` with this thread's first `count` normals, which is a multiple of 4.
template <class Take> __device__ void each_normal(int count, Take take) {
  curandStatePhilox4_32_10_t stream;
  curand_init(1, blockIdx.x * THREADS + threadIdx.x, 0, &stream);
  for (int done = 0; done < count; done += 4) {
    const float4 four = curand_normal4(&stream);
    take(four.x), take(four.y), take(four.z), take(four.w);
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

extern "C" int european(int paths, double* sums) {
  european_kernel<<<paths / 1024 / THREADS, THREADS>>>(1024, sums);
  return cudaGetLastError();
}

extern "C" int asian(int paths, double* sums) {
  asian_kernel<<<paths / THREADS, THREADS>>>(256, sums);
  return cudaGetLastError();
}
