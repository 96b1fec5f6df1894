// The folds that reductions and scans share, and the types that hold their partial results.
#pragma once
#include "math.cuh"

// An f64 sum, and what its roundings have lost.
struct Compensated {
  f64 high, low;

  Compensated() = default;
  Compensated(f64 high, f64 low = 0) : high(high), low(low) {}
  operator f64() const { return isfinite(high) ? high + low : high; }
};

// mantissa * 2^exponent. A tree multiplies elements that a serial product never would, and no float could hold
// every such part of a product that itself fits.
template <class T> struct Scaled {
  using Exponent = Either<same<T, f32>, i32, i64>;
  static constexpr Exponent LIMIT = Exponent(1) << (8 * sizeof(T) - 3);
  T mantissa;
  Exponent exponent;

  Scaled() = default;
  Scaled(T value) {
    int own;
    mantissa = frexp(value, &own), exponent = own;
  }
  operator T() const { return ldexp(mantissa, int(clamped(exponent, 4096))); }

  static Exponent clamped(Exponent exponent, Exponent limit) { return max(min(exponent, limit), -limit); }
};

struct Sum {
  template <class T> static T identity() { return 0; }
  template <class T> T operator()(T a, T b) const { return op::Add(a, b); }

  Compensated operator()(Compensated a, Compensated b) const {
    const f64 high = a.high + b.high, share = high - a.high;
    return {high, (a.high - (high - share)) + (b.high - share) + (a.low + b.low)};
  }
};

struct Prod {
  template <class T> static T identity() { return 1; }
  template <class T> T operator()(T a, T b) const { return op::Multiply(a, b); }

  template <class T> Scaled<T> operator()(Scaled<T> a, Scaled<T> b) const {
    // The mantissas' product lacks one bit at most.
    const T product = a.mantissa * b.mantissa;
    const bool borrows = fabs(product) < T(0.5);
    a.mantissa = borrows ? 2 * product : product, a.exponent = a.clamped(a.exponent + b.exponent - borrows, a.LIMIT);
    return a;
  }
};

struct Min {
  template <class T> static T identity() { return highest<T>(); }
  template <class T> T operator()(T a, T b) const { return op::Minimum(a, b); }
};

struct Max {
  template <class T> static T identity() { return lowest<T>(); }
  template <class T> T operator()(T a, T b) const { return op::Maximum(a, b); }
};

// What holds a fold of a few values.
template <class Fold, class T> using Partial = Either<same<Fold, Prod> && is_float<T>, Scaled<T>, T>;

// What holds a fold of any number: a float sum leaves its own type after a short tree.
template <class Fold, class T>
using Carry = Either<same<Fold, Sum> && is_float<T>, Either<same<T, f32>, f64, Compensated>, Partial<Fold, T>>;
