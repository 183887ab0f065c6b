#include "cpu/tuned/simd/tiles.h"

namespace plumb::cpu::simd::PLUMB_ISA {
namespace {

struct FloatTerms {
  PLUMB_INLINE static Vector broadcast(const float* a) { return Full::splat(*a); }
  PLUMB_INLINE static Vector add(Vector sums, Vector a, Vector b) {
#if defined(__AVX512F__) || (defined(__FMA__) && PLUMB_LANES == 8)
    // Free to overwrite a factor instead, GCC shuffles the sums among the registers, and may spill one.
    asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return sums + a * b;
#endif
  }
};

[[gnu::flatten]] void dot_rows(const float* a, int64_t m, const float* b, int64_t n, int64_t k, float* c,
                               int64_t c_row) {
  constexpr int together = 8;
  const int64_t whole = k / lanes * lanes;
  for (int64_t j = 0; j < n; j += together) {
    const float* rows[together];
    for (int r = 0; r < together; ++r) rows[r] = b + smaller(j + r, n - 1) * k;
    for (int64_t i = 0; i < m; ++i) {
      const float* x = a + i * k;
      double runs[together]{};
      for (Full at; at.index < whole;) {
        Vector sums[together]{};
        for (const int64_t end = smaller(whole, at.index + run_terms * lanes); at.index < end;
             at.index += lanes) {
#pragma GCC unroll 8
          for (int r = 0; r < together; ++r) sums[r] += at.load(x) * at.load(rows[r]);
        }
#pragma GCC unroll 8
        for (int r = 0; r < together; ++r) runs[r] += add_lanes(sums[r]);
      }
#pragma GCC unroll 8
      for (int r = 0; r < together; ++r) {
        auto total = static_cast<float>(runs[r]);
        for (int64_t p = whole; p < k; ++p) total += x[p] * rows[r][p];
        c[i * c_row + smaller(j + r, n - 1)] = total;
      }
    }
  }
}

}  // namespace

void add_gemm(Routines& routines) {
  routines.multiply = multiply<FloatTerms>;
  routines.dot_rows = dot_rows;
}

}  // namespace plumb::cpu::simd::PLUMB_ISA
