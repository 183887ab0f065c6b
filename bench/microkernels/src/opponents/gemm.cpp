#include "opponents/gemm.h"

#include <algorithm>
#include <cblas.h>
#include <fmt/core.h>
#include <limits>

#include "opponents/opponents.h"
#include "plumb/core/ops/matmul.h"

namespace plumb::race {
namespace {

Library gemm_library(const std::string& name, const std::string& description, GemmFunction* function,
                     int threads) {
  return {name, description, [=](const Node& node) -> Contenders {
            const auto* op = node.op.as<ops::MatMul>();
            if (op == nullptr) return {};
            const Shape& y = node.outputs[0].shape;
            const Gemm gemm{y[0],
                            y[1],
                            node.inputs[0].shape.count() / y[0],
                            op->transpose_a,
                            op->transpose_b,
                            node.inputs[2].present()};
            if (std::max({gemm.m, gemm.n, gemm.k}) > std::numeric_limits<blasint>::max()) return {};
            const auto run = [=](const Operands& at) {
              for (int64_t row = 0; gemm.accumulate && row < gemm.m; ++row)
                std::copy_n(at.in(2), gemm.n, at.out() + row * gemm.n);
              function(gemm, at.in(0), at.in(1), at.out(), threads);
            };
            return {{{"gemm", 0, run}}};
          }};
}

void openblas_gemm(const Gemm& gemm, const float* a, const float* b, float* y, int /*threads*/) {
  const auto m = static_cast<blasint>(gemm.m);
  const auto n = static_cast<blasint>(gemm.n);
  const auto k = static_cast<blasint>(gemm.k);
  cblas_sgemm(CblasRowMajor, gemm.transpose_a ? CblasTrans : CblasNoTrans,
              gemm.transpose_b ? CblasTrans : CblasNoTrans, m, n, k, 1, a, gemm.transpose_a ? m : k, b,
              gemm.transpose_b ? k : n, gemm.accumulate ? 1 : 0, y, n);
}

std::pair<const char*, GemmFunction*> widest_eigen_gemm() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
    return {"AVX-512", eigen_gemm_avx512};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return {"AVX2", eigen_gemm_avx2};
#endif
  return {"the baseline instruction set", eigen_gemm_baseline};
}

}  // namespace

Library openblas(int threads) {
  openblas_set_num_threads(threads);
  return gemm_library("openblas", fmt::format("{}, on its own threads", openblas_get_config()), openblas_gemm,
                      threads);
}

Library eigen(int threads) {
  const auto [instructions, function] = widest_eigen_gemm();
  return gemm_library("eigen",
                      fmt::format("Eigen " PLUMB_EIGEN_VERSION " for {}, on OpenMP's threads", instructions),
                      function, threads);
}

}  // namespace plumb::race
