#include "cpu/attention.h"

#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

class SimdTileMath final : public TileMath {
 public:
  explicit SimdTileMath(const simd::Routines& simd) : simd_(simd) {}

  void multiply(const Product& product) const override {
    simd_.multiply({.m = product.m,
                    .n = product.n,
                    .k = product.k,
                    .a = {product.a.data, simd::tile_rows * product.a.row, product.a.row, product.a.column},
                    .b = {product.b.data, simd_.panel, product.b.row},
                    .c = product.c.data,
                    .c_row = product.c.row,
                    .accumulate = product.accumulate,
                    .by_panels = true});
  }

  void transpose(const StridedMatrix& from, int64_t rows, int64_t columns,
                 const StridedMatrix& to) const override {
    simd_.transpose(from.data, from.row, rows, columns, to.data, to.row);
  }

  float largest(const float* scores, int64_t count) const override {
    return simd_.largest_score(scores, count);
  }

  float exponentiate(float* scores, int64_t count, float shift) const override {
    return simd_.exponentiate_scores(scores, count, shift);
  }

  void differentiate(float* scores, float* gradients, int64_t count, float shift, float rest,
                     float mean) const override {
    simd_.differentiate_scores(scores, gradients, count, shift, rest, mean);
  }

  void drop(float* values, int64_t count, uint32_t counter, uint32_t key, uint32_t threshold,
            float scale) const override {
    simd_.dropout(values, count, counter, key, threshold, scale, values, {});
  }

 private:
  const simd::Routines& simd_;
};

}  // namespace

std::vector<Kernel> attention_kernels(const Node& node, const Context& context) {
  std::optional<Kernel> kernel =
      tiled_attention(node, context.pool, std::make_shared<SimdTileMath>(context.simd));
  if (!kernel) return {};
  return {std::move(*kernel)};
}

}  // namespace plumb::cpu::tuned
