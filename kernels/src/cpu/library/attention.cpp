#include "cpu/attention.h"

#include "cpu/library/blas.h"
#include "cpu/library/kernels.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::library {
namespace {

class LibraryTileMath final : public TileMath {
 public:
  explicit LibraryTileMath(const EigenRoutines& eigen) : eigen_(eigen) {}

  void multiply(const Product& product, float* /*scratch*/) const override {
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

  float largest(const float* scores, int64_t count) const override { return eigen_.largest(scores, count); }

  float exponentiate(float* scores, int64_t count, float shift) const override {
    return eigen_.exponentiate(scores, count, shift);
  }

  void differentiate(float* scores, float* gradients, int64_t count, float shift, float rest,
                     float mean) const override {
    eigen_.differentiate(scores, gradients, count, shift, rest, mean);
  }

  void drop(float* values, int64_t count, uint32_t counter, uint32_t key, uint32_t threshold,
            float scale) const override {
    for (int64_t i = 0; i < count; ++i)
      values[i] *= ops::Dropout::bits(counter, key, static_cast<uint32_t>(i)) >= threshold ? scale : 0;
  }

 private:
  const EigenRoutines& eigen_;
};

}  // namespace

std::optional<Kernel> attention_kernel(const Node& node, const Context& context) {
  return tiled_attention(node, context.pool, std::make_shared<LibraryTileMath>(context.eigen));
}

}  // namespace plumb::cpu::library
