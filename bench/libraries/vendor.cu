// CUB and cuRAND behind one C signature, on the default stream. Each returns 0 on success.
#include <cub/cub.cuh>
#include <curand.h>

static size_t room = 64 << 20;
static void* scratch;
static curandGenerator_t generator, sobol;

extern "C" {

int start() {
  if (const int failure = cudaMalloc(&scratch, room + sizeof(float))) return failure;
  return curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10);
}

int sum_f32(float* x, float* out, int n) { return cub::DeviceReduce::Sum(scratch, room, x, out, n); }
int cumsum_f32(float* x, float* out, int n) { return cub::DeviceScan::InclusiveSum(scratch, room, x, out, n); }
int cumsum_i32(int* x, int* out, int n) { return cub::DeviceScan::InclusiveSum(scratch, room, x, out, n); }
int uniform_f32(float*, float* out, int n) { return curandGenerateUniform(generator, out, n); }
int normal_f32(float*, float* out, int n) { return curandGenerateNormal(generator, out, n, 0, 1); }

// The fills then write one dimension after another, and go on along the sequence from call to call.
int start_sobol(int dimensions) {
  if (sobol) curandDestroyGenerator(sobol);
  if (const int failure = curandCreateGenerator(&sobol, CURAND_RNG_QUASI_SCRAMBLED_SOBOL32)) return failure;
  return curandSetQuasiRandomGeneratorDimensions(sobol, dimensions);
}

int sobol_float32(float* out, int n) { return curandGenerateUniform(sobol, out, n); }
int sobol_float64(double* out, int n) { return curandGenerateUniformDouble(sobol, out, n); }

int segmented_cumsum_f32(float* x, int* keys, float* out, int n) {
  return cub::DeviceScan::InclusiveSumByKey(scratch, room, keys, x, out, n);
}

int compress_f32(float* x, bool* keep, float* out, int n) {
  int* count = (int*)((char*)scratch + room);
  return cub::DeviceSelect::Flagged(scratch, room, x, keep, out, count, n);
}

// Its counts have 32 bits, as is usual with CUB.
int bincount_256_i32(int* x, int* out, int n) { return cub::DeviceHistogram::HistogramEven(scratch, room, x, out, 257, 0, 256, n); }

int argmax_f32(float* x, int64_t* out, int n) {
  float* largest = (float*)((char*)scratch + room);
  return cub::DeviceReduce::ArgMax(scratch, room, x, largest, out, n);
}
}
