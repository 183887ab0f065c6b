#pragma once

#include <cmath>
#include <compare>
#include <cstdint>
#include <numbers>
#include <type_traits>

// What the definitions of elementwise functions are written with. The CPU's kernels have the same for
// vectors.

#ifdef __CUDACC__
#define PLUMB_ELEMENTWISE __device__ __forceinline__
#else
#define PLUMB_ELEMENTWISE [[gnu::always_inline]] inline
#endif

namespace plumb::ops {

/// The standard library's functions: of doubles for the reference, and of floats on a GPU.
template <class T>
struct StandardMath {
  using Number = T;

  /// Of a comparison too.
  PLUMB_ELEMENTWISE static T number(T x) { return x; }
  PLUMB_ELEMENTWISE static T constant(double x) { return static_cast<T>(x); }
  PLUMB_ELEMENTWISE static bool is_nan(T x) { return std::isnan(x); }
  PLUMB_ELEMENTWISE static T abs(T x) { return std::abs(x); }
  PLUMB_ELEMENTWISE static T floor(T x) { return std::floor(x); }
  PLUMB_ELEMENTWISE static T fmod(T a, T b) { return std::fmod(a, b); }
  PLUMB_ELEMENTWISE static T pow(T a, T b) { return std::pow(a, b); }
  PLUMB_ELEMENTWISE static T sqrt(T x) { return std::sqrt(x); }
  PLUMB_ELEMENTWISE static T exp(T x) { return std::exp(x); }
  PLUMB_ELEMENTWISE static T log(T x) { return std::log(x); }
  PLUMB_ELEMENTWISE static T log1p(T x) { return std::log1p(x); }
  PLUMB_ELEMENTWISE static T tanh(T x) { return std::tanh(x); }
  PLUMB_ELEMENTWISE static T sigmoid(T x) { return 1 / (1 + std::exp(-x)); }
  PLUMB_ELEMENTWISE static T erf(T x) { return std::erf(x); }
  PLUMB_ELEMENTWISE static T gaussian(T x) { return std::exp(x * x * constant(-0.5)); }
  PLUMB_ELEMENTWISE static T normal_cdf(T x) {
    return constant(0.5) * (1 + std::erf(x * constant(1 / std::numbers::sqrt2)));
  }
  PLUMB_ELEMENTWISE static T sin(T x) { return std::sin(x); }
  PLUMB_ELEMENTWISE static T cos(T x) { return std::cos(x); }
};

/// An int64 on which nothing is undefined: it wraps, and a division by 0 gives 0. Narrower integers are
/// computed as these, and wrap as they are stored.
struct Integer {
  Integer() = default;
  constexpr Integer(int64_t number) : value(number) {}  // NOLINT(google-explicit-constructor)

  template <class T>
  static constexpr Integer of(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      if (!(number > T{-0x1p63} && number < T{0x1p63}))
        return number > 0 ? INT64_MAX : number < 0 ? INT64_MIN : 0;
    }
    return static_cast<int64_t>(number);
  }
  constexpr uint64_t bits() const { return static_cast<uint64_t>(value); }

  friend constexpr Integer operator+(Integer a, Integer b) { return of(a.bits() + b.bits()); }
  friend constexpr Integer operator-(Integer a, Integer b) { return of(a.bits() - b.bits()); }
  friend constexpr Integer operator*(Integer a, Integer b) { return of(a.bits() * b.bits()); }
  friend constexpr Integer operator-(Integer x) { return 0 - x; }
  friend constexpr Integer operator/(Integer a, Integer b) {
    return b.value == 0 || b.value == -1 ? a * b : a.value / b.value;
  }
  friend constexpr bool operator==(Integer a, Integer b) { return a.value == b.value; }
  friend constexpr auto operator<=>(Integer a, Integer b) { return a.value <=> b.value; }

  int64_t value;
};

struct IntegerMath {
  using Number = Integer;

  static constexpr Integer number(Integer x) { return x; }
  static constexpr bool is_nan(Integer /*x*/) { return false; }
  static constexpr Integer abs(Integer x) { return x < 0 ? -x : x; }
  static constexpr Integer floor(Integer x) { return x; }
  static constexpr Integer fmod(Integer a, Integer b) { return b == 0 ? 0 : a - a / b * b; }
  static constexpr Integer pow(Integer base, Integer exponent) {
    if (exponent < 0 && abs(base) != 1) return 0;
    Integer power = 1;
    for (uint64_t rest = exponent.bits(); rest != 0; rest >>= 1, base = base * base) {
      if ((rest & 1) != 0) power = power * base;
    }
    return power;
  }
};

}  // namespace plumb::ops
