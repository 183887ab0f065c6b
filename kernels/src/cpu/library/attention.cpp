#include "cpu/attention.h"

#include "cpu/library/arrays.h"
#include "cpu/library/blas.h"
#include "cpu/library/kernels.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::library {
namespace {

class LibraryTileMath final : public TileMath {
 public:
  void multiply(const Product& product) const override {
    const bool by_columns = product.a.column != 1;
    Gemm{.m = product.m,
         .n = product.n,
         .k = product.k,
         .transpose_a = by_columns,
         .a_stride = by_columns ? product.a.column : product.a.row,
         .b_stride = product.b.row,
         .c_stride = product.c.row,
         .accumulate = product.accumulate}
        .run(product.a.data, product.b.data, product.c.data);
  }

  void transpose(const StridedMatrix& from, int64_t rows, int64_t columns,
                 const StridedMatrix& to) const override {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[j][i] = from[i][j];
    }
  }

  float largest(const float* scores, int64_t count) const override {
    return Floats(const_cast<float*>(scores), count).maxCoeff<Eigen::PropagateNumbers>();
  }

  float exponentiate(float* scores, int64_t count, float shift) const override {
    Floats values(scores, count);
    values -= shift;
    exp_in_place(values);
    return values.sum();
  }

  void differentiate(float* scores, float* gradients, int64_t count, float shift, float rest,
                     float mean) const override {
    Floats weights(scores, count);
    Floats dscores(gradients, count);
    weights = weights - shift - rest;
    exp_in_place(weights);
    dscores = weights * (dscores - mean);
  }

  void drop(float* values, int64_t count, uint32_t counter, uint32_t key, uint32_t threshold,
            float scale) const override {
    for (int64_t i = 0; i < count; ++i)
      values[i] *= ops::Dropout::bits(counter, key, static_cast<uint32_t>(i)) >= threshold ? scale : 0;
  }

 private:
  /// Eigen's exp stops short of 0, which its square reaches.
  static void exp_in_place(Floats& values) { values = (values * 0.5F).exp().square(); }
};

}  // namespace

std::optional<Kernel> attention_kernel(const Node& node, ThreadPool& pool) {
  return tiled_attention(node, pool, std::make_shared<LibraryTileMath>());
}

}  // namespace plumb::cpu::library
