// Gamma and Poisson draws, of a parameter and two open uniforms. cpu/map/functions/variates.rs explains the steps.
#pragma once
#include "math.cuh"

namespace variates {

constexpr int MOST_ATTEMPTS = 32, REJECTED = -1, HIGH_RATE = 32, MOST_COUNTED = 128;
template <class T> constexpr T NEAR = 1.0 / 16;

template <class T> T log_rest(T y) {
  if (fabs(y) >= NEAR<T>) return log1p(y) - y * fma(y, fma(y, T(1.0 / 3), T(-0.5)), T(1));
  T series = 0;
  UNROLLED for (int power = same<T, f32> ? 8 : 13; power >= 4; power--) series = fma(series, y, T((power % 2 ? 1.0 : -1.0) / power));
  return y * y * (y * y) * series;
}

template <class T, class Attempt> __forceinline__ T until_accepted(T parameter, T u, T v, Attempt attempt) {
#pragma unroll 1
  for (int attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
    const T drawn = attempt(u, v);
    if (drawn != REJECTED) return drawn;
    using rooflight::philox, rooflight::uniform;
    if constexpr (same<T, f32>) {
      const uint4 words = philox(0, __float_as_uint(v), __float_as_uint(u));
      u = uniform<true>(words.x), v = uniform<true>(words.y);
    } else {
      const uint4 words = philox(0, __double_as_longlong(v), __double_as_longlong(u));
      u = uniform<true>(words.x, words.y), v = uniform<true>(words.z, words.w);
    }
  }
  return floor(parameter);
}

// For a chance that is below the `tail` past 0.
template <class T> __noinline__ T count_at_chance(T rate, T chance, T tail) {
  const T far = tail * T(0x1p-10);
  T mass = exp(-rate), count = 0;
  while (chance < tail && count < MOST_COUNTED) {
    mass = mass * rate / ++count;
    tail -= mass;
    if (chance < far && tail < far) {
      T ratio = 0;
#pragma unroll 1
      for (int later = same<T, f32> ? 24 : 48; later; later--) ratio = (ratio + 1) * (rate * fast_reciprocal(count + later));
      tail = mass * ratio;
    }
  }
  return count;
}

template <class T> __noinline__ T count_under_hat(T rate, T u, T v) {
  if (!(rate >= 0 && rate <= LARGEST<T>)) return not_a_number<T>();
  const T b = fma(sqrt(rate), T(2.53), T(0.931)), a = fma(b, T(0.02483), T(-0.059));
  const T height = T(1.01 * 2.5066282746310002) * fma(fast_reciprocal(b - T(3.4)), T(1.1328), T(1.1239));
  const T whole = floor(rate), fraction = rate - whole;
  return until_accepted(rate, u, v, [&](T u, T v) {
    const T centred = u - T(0.5), inverse = 1 / (T(0.5) - fabs(centred));
    const T beyond = floor(fma(fma(a + a, inverse, b), centred, fraction + T(0.43)));
    const T count = whole + beyond, gap = beyond - fraction, y = gap / rate, small = fast_reciprocal(count), z = small * small;
    if (!(y > T(-0.99) && y < 4)) return T(REJECTED);
    const T deviance = fma(count, log_rest(y), gap * y * fma(y, fma(y, T(1.0 / 3), T(-1.0 / 6)), T(0.5)));
    const T stirling = fma(z, fma(z, fma(z, fma(z, T(1.0 / 1188), T(-1.0 / 1680)), T(1.0 / 1260)), T(-1.0 / 360)), T(1.0 / 12));
    const T level = log(v * height * sqrt(count) * fast_reciprocal(fma(a * inverse, inverse, b)));
    return level <= -fma(small, stirling, deviance) ? count : T(REJECTED);
  });
}

}  // namespace variates

namespace op {

template <class T> __noinline__ T Gamma(T alpha, T u, T v) {
  using namespace variates;
  if (!(alpha > 0 && alpha <= LARGEST<T>)) return not_a_number<T>();
  const T d = alpha + (alpha < 1 ? T(2.0 / 3) : T(-1.0 / 3)), scale = rsqrt(d) * T(1.0 / 3);
  return until_accepted(alpha, u, v, [&](T u, T v) {
    const T y = Ndtri(u) * scale, margin = log(v) - d * (3 * log_rest(y));
    if (!(y > -1 && margin < 0)) return T(REJECTED);
    const T drawn = fabs(y) < NEAR<T> ? fma(d * y, fma(y, y + 3, T(3)), d) : d * (1 + y) * (1 + y) * (1 + y);
    return alpha < 1 ? drawn * exp(margin / alpha) : drawn;
  });
}

// At the low rates of a simulation's step, most draws end here, and the exponential can leave the loop over the steps.
template <class T> T Poisson(T rate, T u, T v) {
  const T tail = -expm1(-rate), chance = fma(v - T(0.5), T(same<T, f32> ? 0x1p-23 : 0x1p-52), u);
  if (!(rate >= 0 && rate < variates::HIGH_RATE)) return variates::count_under_hat(rate, u, v);
  return chance < tail ? variates::count_at_chance(rate, chance, tail) : 0;
}

}  // namespace op
