#pragma once

#include <cstdint>

namespace plumb::race {

/// y [m, n] = a b, or y += a b, for dense row-major matrices.
struct Gemm {
  int64_t m, n, k;
  bool transpose_a, transpose_b, accumulate;
};

using GemmFunction = void(const Gemm& gemm, const float* a, const float* b, float* y, int threads);

// eigen_gemm.cpp, compiled once for each instruction set.
GemmFunction eigen_gemm_baseline, eigen_gemm_avx2, eigen_gemm_avx512;

}  // namespace plumb::race
