// cuRAND's fills of scrambled Sobol points, on the default stream. Each function returns 0 on success.
#include <curand.h>

static curandGenerator_t generator;

extern "C" int start(int dimensions) {
  if (generator) curandDestroyGenerator(generator);
  if (const int failure = curandCreateGenerator(&generator, CURAND_RNG_QUASI_SCRAMBLED_SOBOL32)) return failure;
  return curandSetQuasiRandomGeneratorDimensions(generator, dimensions);
}

extern "C" int fill_float32(float* out, int elements) { return curandGenerateUniform(generator, out, elements); }
extern "C" int fill_float64(double* out, int elements) { return curandGenerateUniformDouble(generator, out, elements); }
