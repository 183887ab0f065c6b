#pragma once

#include "cpu/tuned/simd/vector.h"

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

// The two instructions of AVX512-BF16, each with a portable twin so that any processor can test what is built
// on them. The lower half of a pair is the earlier factor.

namespace plumb::cpu::simd::PLUMB_ISA {

/// Lane by lane, sums + a.upper * b.upper + a.lower * b.lower.
PLUMB_INLINE Vector add_pair_products(Vector sums, Vector a, Vector b) {
#ifdef __AVX512BF16__
  return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
#else
  const auto upper = [](Vector pairs) PLUMB_INLINE_LAMBDA {
    return reinterpret_cast<Vector>(reinterpret_cast<Full::Bits>(pairs) & 0xffff0000U);
  };
  const auto lower = [](Vector pairs) PLUMB_INLINE_LAMBDA {
    return reinterpret_cast<Vector>(reinterpret_cast<Full::Bits>(pairs) << 16);
  };
  return (sums + upper(a) * upper(b)) + lower(a) * lower(b);
#endif
}

/// The values of `first` and then of `second`, rounded to the nearest bfloat16.
PLUMB_INLINE Vector round_to_pairs(Vector first, Vector second) {
#ifdef __AVX512BF16__
  return reinterpret_cast<Vector>(_mm512_cvtne2ps_pbh(second, first));
#else
  return [&]<int... lane>(std::integer_sequence<int, lane...>) PLUMB_INLINE_LAMBDA {
    const Vector even = __builtin_shufflevector(first, second, (2 * lane)...);
    const Vector odd = __builtin_shufflevector(first, second, (2 * lane + 1)...);
    return reinterpret_cast<Vector>(Full::rounded(even) >> 16 | (Full::rounded(odd) & 0xffff0000));
  }(std::make_integer_sequence<int, lanes>{});
#endif
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
