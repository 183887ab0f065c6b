#include <Eigen/Core>

#include "opponents/gemm.h"

namespace plumb::race {

void PLUMB_EIGEN_GEMM(const Gemm& gemm, const float* a, const float* b, float* y, int threads) {
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using AsStored = Eigen::Map<const Rows>;
  using Transposed = Eigen::Map<const Eigen::MatrixXf>;
  Eigen::setNbThreads(threads);
  Eigen::Map<Rows> result(y, gemm.m, gemm.n);
  // Eigen's assignment of a product does just this.
  if (!gemm.accumulate) result.setZero();
  const auto add_product_of = [&](const auto& left) {
    if (gemm.transpose_b) {
      result.noalias() += left * Transposed(b, gemm.k, gemm.n);
    } else {
      result.noalias() += left * AsStored(b, gemm.k, gemm.n);
    }
  };
  if (gemm.transpose_a) {
    add_product_of(Transposed(a, gemm.m, gemm.k));
  } else {
    add_product_of(AsStored(a, gemm.m, gemm.k));
  }
}

}  // namespace plumb::race
