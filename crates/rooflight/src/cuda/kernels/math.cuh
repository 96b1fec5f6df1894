// The elementwise functions, named as the host's plans name them.
#pragma once
#include "types.cuh"

// Integer arithmetic in a type that wraps. Narrower ones would be promoted to a signed int.
template <class T> using Wrapping = Either<is_float<T>, T, Either<sizeof(T) == 8, u64, u32>>;

template <class T> constexpr T LOG2_E = 1.4426950408889634;

// Flushes results below 2^-126.
inline f32 fast_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The library's has a branch, which keeps the polynomials of several elements from running side by side.
inline f64 fast_exp2(f64 x) {
  constexpr f64 ROUNDER = 0x1.8p52;
  x = fabs(x) > 1100 ? copysign(1100.0, x) : x;
  const f64 rounded = x + ROUNDER, rest = (x - (rounded - ROUNDER)) * 0.69314718055994531;
  // Taylor's series, to the twelfth power.
  f64 factorial = 479001600, series = 1 / factorial;
  UNROLLED for (int power = 12; power > 0; power--) factorial /= power, series = fma(series, rest, 1 / factorial);
  // In two steps, to reach the subnormals.
  const int whole = __double2loint(rounded), half = whole >> 1;
  return series * __hiloint2double(half + 1023 << 20, 0) * __hiloint2double(whole - half + 1023 << 20, 0);
}

// For an `x` far from both ends of the range.
inline f32 fast_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
inline f64 fast_reciprocal(f64 x) { return 1 / x; }

// For an `x` from 1 to 2^1000, which needs no branch.
inline f64 reciprocal_of(f64 x) {
  f64 inverse;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
  const f64 error = fma(-x, inverse, 1.0);
  return fma(inverse, fma(error, error, error), inverse);
}

// Flushes a subnormal `x`.
inline f32 fast_rsqrt(f32 x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
inline f64 fast_rsqrt(f64 x) { return rsqrt(x); }

// Repeated squaring. All elements share the exponent, and so the loop.
template <class T, int N> __forceinline__ Pack<T, N> power(Pack<T, N> base, u64 exponent) {
  const auto multiply = [](T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); };
  const auto multiply_packs = [&](const Pack<T, N>& a, const Pack<T, N>& b) { return each(multiply, a, b); };
  return rooflight::detail::power(base, exponent, splat<N>(T(1)), multiply_packs);
}

namespace op {

template <class T> T Add(T a, T b) { return Wrapping<T>(a) + Wrapping<T>(b); }
template <class T> T Subtract(T a, T b) { return Wrapping<T>(a) - Wrapping<T>(b); }
template <class T> T Multiply(T a, T b) { return Wrapping<T>(a) * Wrapping<T>(b); }

template <class T> T Negative(T x) {
  if constexpr (is_float<T>) return -x;
  else return Subtract(T(0), x);
}

template <class T> T Abs(T x) {
  if constexpr (is_float<T>) return fabs(x);
  else return is_signed<T> && i64(x) < 0 ? Negative(x) : x;
}

template <class T> T Divide(T a, T b) {
  if constexpr (is_float<T>) return a / b;
  else return b == 0 ? 0 : is_signed<T> && b == T(-1) ? Negative(a) : T(a / b);
}

// Markstein's: the exact rest corrects a product with the rounded reciprocal. The rest's sign keeps that of a zero.
inline f32 Rescale(f32 a, f32 b) {
  const f32 inverse = __frcp_rn(b), rough = a * inverse;
  return fmaf(-fmaf(rough, b, -a), inverse, rough);
}

template <class T> T TruncDivide(T a, T b) {
  if constexpr (is_float<T>) return trunc(a / b);
  else return Divide(a, b);
}

template <class T> T FloorDivide(T a, T b) {
  if constexpr (is_float<T>) {
    // The quotient may have been rounded up to a whole number. The exact remainder tells.
    const T whole = floor(a / b), rest = whole == 0 ? a : fma(-whole, b, a);
    return isinf(a) && b != 0 ? not_a_number<T>() : (b < 0 ? rest > 0 : rest < 0) ? whole - 1 : whole;
  } else if constexpr (is_signed<T>) {
    const T whole = Divide(a, b);
    return Subtract(whole, T(b != 0 && (a < 0) != (b < 0) && Multiply(whole, b) != a));
  } else {
    return Divide(a, b);
  }
}

// With the sign of b. The library's own loop is long, so floats stay out of line.
template <class T> __noinline__ T float_remainder(T a, T b) {
  const T rest = fmod(a, b);
  return copysign(copysign(rest, b) == rest ? rest : rest + b, b);
}

template <class T> T Remainder(T a, T b) {
  if constexpr (is_float<T>) return float_remainder(a, b);
  else return b == 0 ? T(0) : Subtract(a, Multiply(FloorDivide(a, b), b));
}

template <class T> T Sign(T x) {
  if constexpr (is_float<T>) return fabs(x) > 0 ? copysign(T(1), x) : fabs(x);
  else return is_signed<T> && i64(x) < 0 ? T(-1) : T(x != 0);
}

template <class T> T BitwiseAnd(T a, T b) { return a & b; }
template <class T> T BitwiseOr(T a, T b) { return a | b; }
template <class T> T BitwiseXor(T a, T b) { return a ^ b; }

// Taken as unsigned, a negative count is past the width.
template <class T> T LeftShift(T a, T b) { return Bits<T>(b) < 8 * sizeof(T) ? T(Wrapping<T>(a) << b) : T(0); }
template <class T> T RightShift(T a, T b) {
  return Bits<T>(b) < 8 * sizeof(T) ? T(a >> b) : is_signed<T> && i64(a) < 0 ? T(-1) : T(0);
}

template <class T> T Minimum(T a, T b) {
  if constexpr (ARCH >= 80 && same<T, f32>) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  else a = a < b || a != a ? a : b;
  return a;
}

template <class T> T Maximum(T a, T b) {
  if constexpr (ARCH >= 80 && same<T, f32>) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  else a = a > b || a != a ? a : b;
  return a;
}

// Inverting first reaches results that are too small for their reciprocal to exist.
template <class T, int N> __forceinline__ Pack<T, N> Powi(Pack<T, N> base, i64 exponent) {
  if (exponent < 0) base = each([](T x) { return Divide(T(1), x); }, base);
  return power(base, Abs(exponent));
}

// The long functions stay out of line: a copy per element would only slow the compiler.
template <class T> __noinline__ T Pow(T a, T b) {
  if constexpr (is_float<T>) return pow(a, b);
  else if constexpr (is_signed<T>) return Powi(splat<1>(a), b)[0];
  else return power(splat<1>(a), b)[0];
}
template <class T> __noinline__ T Sin(T x) { return sin(x); }
template <class T> __noinline__ T Cos(T x) { return cos(x); }
template <class T> __noinline__ T Tan(T x) { return tan(x); }
template <class T> __noinline__ T Atan2(T y, T x) { return atan2(y, x); }
// The sum makes the zero at 1/2 a positive one.
__noinline__ inline f32 Ndtri(f32 p) { return normcdfinvf(p) + 0.0f; }
__noinline__ inline f64 Ndtri(f64 p) { return normcdfinv(p) + 0.0; }

template <class T> bool Equal(T a, T b) { return a == b; }
template <class T> bool NotEqual(T a, T b) { return a != b; }
template <class T> bool Less(T a, T b) { return a < b; }
template <class T> bool LessEqual(T a, T b) { return a <= b; }
template <class T> T Select(bool condition, T a, T b) { return condition ? a : b; }

template <class T> T Floor(T x) { return floor(x); }
template <class T> T Ceil(T x) { return ceil(x); }
template <class T> T Round(T x) { return rint(x); }
template <class T> T Exp(T x) { return exp(x); }
template <class T> T Exp2(T x) { return exp2(x); }
template <class T> T Expm1(T x) { return expm1(x); }
template <class T> T Log(T x) { return log(x); }
template <class T> T Log2(T x) { return log2(x); }
template <class T> T Log1p(T x) { return log1p(x); }
template <class T> T Sqrt(T x) { return sqrt(x); }
template <class T> T Rsqrt(T x) { return rsqrt(x); }
template <class T> T Tanh(T x) { return tanh(x); }
template <class T> T Erf(T x) { return erf(x); }

// Only e^-|x| is taken, which cannot overflow.
template <class T> T Sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : 1) * fast_reciprocal(1 + small);
}
template <class T> T Softplus(T x) { return fmax(x, T(0)) + log1p(exp(-fabs(x))); }

// x times a gate that is 0 at minus infinity, where the product should be too. A NaN comes through the gate.
template <class T> T gated(T x, T gate) { return fmax(x, -LARGEST<T>) * gate; }

template <class T> T Silu(T x) { return gated(x, Sigmoid(x)); }

inline f64 Erfc(f64 x) { return erfc(x); }
inline f64 Ndtr(f64 x) { return normcdf(x); }

// e^(a^2 / 2) times the chance that a normal passes a. cpu/map/functions/normal.rs describes the fit.
inline f32 tail_ratio(f32 a) {
  const f32 above = fmaf(a, fmaf(a, fmaf(a, 0.017003013f, 0.11941694f), 0.36184657f), 0.5f);
  const f32 below = fmaf(a, fmaf(a, fmaf(a, fmaf(a, 0.042625092f, 0.2991342f), 0.9529951f), 1.5215642f), 1);
  return above * fast_reciprocal(below);
}

inline f64 tail_ratio(f64 a) {
  constexpr f64 ABOVE[] = {0.5, 0.7745916920432296, 0.5936302340348925, 0.28903079437035273, 0.09756169613430248,
                           0.023579643771750994, 0.004080051957709597, 0.0004890482746159804, 3.712648525199126e-5,
                           1.3798142596252955e-6};
  constexpr f64 BELOW[] = {1.0, 2.347067944889318, 2.559949744452539, 1.7130335140901343, 0.7811812718904864,
                           0.25459194321637113, 0.06032434708424065, 0.010320235885501959, 0.001229320914450804,
                           9.306229766814683e-5, 3.458681436926272e-6};
  f64 above = ABOVE[9], below = fma(a, BELOW[10], BELOW[9]);
  UNROLLED for (int i = 8; i >= 0; i--) above = fma(a, above, ABOVE[i]), below = fma(a, below, BELOW[i]);
  return above * reciprocal_of(below);
}

// The chance that a normal passes scale * x, where rate is scale^2 / 2 and a power of two.
inline f32 upper_tail(f32 x, f32 scale, f32 rate) {
  const f32 a = Minimum(fabsf(x), 16.0f), square = a * a, ratio = tail_ratio(a * scale);
  // The exponential magnifies what the square rounds away.
  const f32 tail = fmaf(fmaf(a, a, -square) * -rate, ratio, ratio) * expf(square * -rate);
  return x < 0 ? 1 - tail : tail;
}

inline f32 Erfc(f32 x) { return 2 * upper_tail(x, 1.41421356f, 1); }
inline f32 Ndtr(f32 x) { return upper_tail(-x, 1, 0.5f); }

// What it lacks of max(x, 0) is a product, so nothing cancels in the tail.
inline f32 Gelu(f32 x) {
  const f32 a = fminf(fabsf(x), 16);
  return fmaf(a * tail_ratio(a), -expf(a * a * -0.5f), Maximum(x, 0.0f));
}

// The exponential magnifies what the square rounds away.
inline f64 Gelu(f64 x) {
  const f64 a = fabs(x) > 40 ? 40 : fabs(x), square = a * a, ratio = tail_ratio(a);
  const f64 tail = fma(fma(a, a, -square) * -0.5, ratio, ratio) * exp(square * -0.5);
  return gated(x, x < 0 ? tail : 1 - tail);
}

// In the tail the gate is the cubic's exponential, and f32 holds the cubic too coarsely. There it is taken about -8.5.
template <class T> T GeluTanh(T x) {
  constexpr f64 LINEAR = 1.5957691216057308;  // 2 sqrt(2 / pi), since (1 + tanh u) / 2 is sigmoid(2u).
  constexpr f64 CUBIC = LINEAR * 0.044715, CENTRE = -8.5, GATE_AT_CENTRE = 1.196993801e-25;
  const bool in_tail = same<T, f32> && x < T(-6.5);
  const T gap = in_tail ? x - T(CENTRE) : x, bend = in_tail ? T(3 * CUBIC * CENTRE) : T(0);
  const T slope = in_tail ? T(LINEAR + 3 * CUBIC * CENTRE * CENTRE) : T(LINEAR);
  const T rise = gap * fma(gap, fma(gap, T(CUBIC), bend), slope), small = exp(x < 0 ? rise : -rise);
  return gated(x, x < 0 ? small : T(1)) * (in_tail ? T(GATE_AT_CENTRE) : fast_reciprocal(1 + small));
}

// Truncates, and sets the last bit if that lost anything. Rounding the result to a half is then a single rounding.
template <class From> f32 round_to_odd(From x) {
  f32 truncated;
  if constexpr (is_float<From>) truncated = __double2float_rz(x);
  else if constexpr (is_signed<From>) truncated = __ll2float_rz(x);
  else truncated = __ull2float_rz(x);
  return __uint_as_float(__float_as_uint(truncated) | (From(truncated) != x));
}

template <class To, class From> Compute<To> Cast(From x) {
  if constexpr (is_half<To> || is_fp8<To>) {
    constexpr bool EXACT = sizeof(From) <= 2 || same<From, f32>;
    return unpack(repack<To>(splat<1>(EXACT ? f32(x) : round_to_odd(x))))[0];
  } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
    return x != x ? 0 : x >= From(highest<To>()) ? highest<To>() : x <= From(lowest<To>()) ? lowest<To>() : To(x);
  } else {
    return To(x);
  }
}

}  // namespace op
