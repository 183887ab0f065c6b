#pragma once

#include "cpu/tuned/simd/vector.h"

// Transcendental functions of vectors, good to a few units in the last place. NaN passes through all of them.

namespace plumb::cpu::simd::PLUMB_ISA {

template <class V>
using AtFor = At<sizeof(V) / sizeof(float)>;

template <class V>
PLUMB_INLINE V clamp(V x, float low, float high) {
  // Against a constant that it can see, GCC compares and blends instead of taking a minimum or maximum.
  const auto hidden = [](float limit) {
    return AtFor<V>::splat(__builtin_bit_cast(float, advance(__builtin_bit_cast(int32_t, limit), 0)));
  };
  const V lows = hidden(low);
  const V highs = hidden(high);
  x = x < lows ? lows : x;
  return highs < x ? highs : x;
}

/// e^x = power * (1 + rest), with `power` a power of two.
template <class V>
struct Exponential {
  /// For x from -87 to 88.
  PLUMB_INLINE explicit Exponential(V x) {
    using Bits = typename AtFor<V>::Bits;
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
    constexpr float rounder = 0x1.8p23F;
    const V shifted = x * 0x1.715476p0F + rounder;
    const V whole = shifted - rounder;
    power = reinterpret_cast<V>((reinterpret_cast<Bits>(shifted) << 23) + 0x3f800000U);
    // ln 2 in two parts, the first so short that its product is exact.
    const V r = x - whole * 0x1.62e4p-1F - whole * 0x1.7f7d1cp-20F;
    const V square = r * r;
    const V high = (r * (1.0F / 5040) + 1.0F / 720) * square + (r * (1.0F / 120) + 1.0F / 24);
    rest = (high * square + (r * (1.0F / 6) + 0.5F)) * square + r;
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
