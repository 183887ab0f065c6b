#pragma once

#include "cpu/tuned/simd/vector.h"

// Transcendental functions of vectors, good to a few units in the last place. NaN passes through all of them.

namespace plumb::cpu::simd::PLUMB_ISA {

template <class V>
using AtFor = At<sizeof(V) / sizeof(float)>;

/// Against a constant that it can see, GCC compares and blends instead of taking a minimum or maximum.
template <class V>
PLUMB_INLINE V hidden(float limit) {
  return AtFor<V>::splat(__builtin_bit_cast(float, advance(__builtin_bit_cast(int32_t, limit), 0)));
}

template <class V>
PLUMB_INLINE V at_least(V x, float low) {
  const V lows = hidden<V>(low);
  return x < lows ? lows : x;
}

template <class V>
PLUMB_INLINE V clamp(V x, float low, float high) {
  const V highs = hidden<V>(high);
  x = at_least(x, low);
  return highs < x ? highs : x;
}

/// e^x = power * (1 + rest), with `power` a power of two.
template <class V>
struct Exponential {
  /// For x from -88 to 88. Below -87.7, `power` is 0.
  PLUMB_INLINE explicit Exponential(V x) {
    using Bits = typename AtFor<V>::Bits;
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    constexpr float rounder = 0x1.8p23F;
    const V shifted = x * 0x1.715476p0F + rounder;
    const V whole = shifted - rounder;
    power = reinterpret_cast<V>((reinterpret_cast<Bits>(shifted) << 23) + 0x3f800000U);
    // ln 2 in two parts, the first so short that its product is exact.
    const V r = x - whole * 0x1.62e4p-1F - whole * 0x1.7f7d1cp-20F;
    // A minimax fit, to 3e-9.
    const V square = r * r;
    const V high = square * 0.00138145315F + (r * 0.00836871308F + 0.0416683887F);
    rest = (high * square + (r * 0.166665207F + 0.499999934F)) * square + r;
  }

  V power, rest;
};

template <class V>
PLUMB_INLINE V exp(V x) {
  // Squaring overflows and underflows where e^x does.
  const Exponential<V> half(clamp(x * 0.5F, -87, 88));
  const V root = half.power * half.rest + half.power;
  return root * root;
}

/// For x below 88, such as a score less the largest.
template <class V>
PLUMB_INLINE V bounded_exp(V x) {
  const Exponential<V> e(at_least(x, -88));
  return e.power * e.rest + e.power;
}

template <class V>
PLUMB_INLINE V sigmoid(V x) {
  const Exponential<V> e(clamp(-x, -87, 88));
  return 1.0F / (e.power * e.rest + (e.power + 1.0F));
}

template <class V>
PLUMB_INLINE V tanh(V x) {
  // e^2x - 1 is formed without cancellation, so small arguments keep their digits.
  const Exponential<V> e(clamp(x + x, -20, 20));
  const V less_one = e.power * e.rest + (e.power - 1.0F);
  return less_one / (less_one + 2.0F);
}

template <class V>
PLUMB_INLINE V sqrt(V x) {
  V root{};
  for (unsigned lane = 0; lane < sizeof(V) / sizeof(float); ++lane) root[lane] = __builtin_sqrtf(x[lane]);
  return root;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
