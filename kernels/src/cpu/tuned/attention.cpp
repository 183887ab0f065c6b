#include "cpu/attention.h"

#include "cpu/tuned/gemm_pairs.h"
#include "cpu/tuned/kernels.h"
#include "plumb/core/ops/attention.h"

namespace plumb::cpu::tuned {
namespace {

class SimdTileMath final : public TileMath {
 public:
  explicit SimdTileMath(const Context& context) : context_(context), simd_(context.simd) {}

  bool rounds() const override { return context_.pairs != nullptr; }
  int64_t scratch_floats() const override { return rounds() ? pair_buffer_floats<float> : 0; }

  void load(const StoredRows& from, int64_t rows, const StridedMatrix& to) const override {
    if (from.column != 1) return TileMath::load(from, rows, to);
    with_activation_type(from.dtype, [&]<class T> {
      context_.simd_for<T>().load_rows({from.at<T>(), from.row}, {to.data, to.row}, rows, from.width,
                                       /*add=*/false);
    });
  }

  void store(const StridedMatrix& from, int64_t rows, const StoredRows& to, bool add) const override {
    const simd::Rows sums{from.data, from.row};
    if (to.dtype == DType::bfloat16)
      return simd_.bfloats.store_rows(sums, {to.at<BFloat16>(), to.row}, rows, to.width);
    simd_.load_rows(sums, {to.at<float>(), to.row}, rows, to.width, add);
  }

  void multiply(const Product& product, float* scratch) const override {
    const auto& [m, n, k, a, b, c, accumulate] = product;
    if (rounds())
      return multiply_in_pairs<float>(context_,
                                      {m, n, k, {a.data, a.row, a.column}, {b.data, b.row, 1}, c.data, c.row},
                                      scratch, accumulate);
    simd_.multiply({.m = m,
                    .n = n,
                    .k = k,
                    .a = tiles_of({a.data, a.row, a.column}),
                    .b = panels_of(simd_, {b.data, b.row, 1}),
                    .c = c.data,
                    .c_row = c.row,
                    .accumulate = accumulate,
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
  Context context_;
  const simd::Routines& simd_;
};

}  // namespace

std::vector<Kernel> attention_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::Attention, ops::AttentionGrad>()) return {};
  // Few queries do not repay pairing the keys, and a bias's gradient is kept in float32.
  const auto* gradient = node.op.as<ops::AttentionGrad>();
  Context own = context;
  if (node.inputs[ops::Attention::query].shape[-2] < 4 || (gradient != nullptr && gradient->of_bias))
    own.pairs = nullptr;
  return {tiled_attention(node, context.pool, std::make_shared<SimdTileMath>(own)).value()};
}

}  // namespace plumb::cpu::tuned
