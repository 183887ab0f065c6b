#include "plumb/core/attention.h"

#include <cmath>
#include <numeric>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

Tensor lower_triangle(int64_t rows, int64_t columns) { return unsqueeze(arange(rows), 1) >= arange(columns); }

Tensor softmax_within(const Tensor& scores, const Tensor& mask) {
  const Tensor has_key = max(mask, -1, /*keep_axis=*/true);
  // A row with no key is left open, since a softmax of nothing is NaN.
  return softmax(masked_fill(scores, mask < has_key, -INFINITY), -1) * has_key;
}

}  // namespace

Tensor arange(int64_t count, const CallSite& /*site*/) {
  Tensor places = Tensor::zeros({count});
  // Not data(), which a trace forbids.
  auto* const values = static_cast<float*>(places.storage()->data());
  std::iota(values, values + count, 0);
  return places;
}

Tensor eq(const TensorArg& a, const Tensor& b) { return (a >= b) * (a <= b); }
Tensor ne(const TensorArg& a, const Tensor& b) { return 1 - eq(a, b); }
Tensor eq(const TensorArg& a, double b) { return (a >= b) * (a <= b); }
Tensor ne(const TensorArg& a, double b) { return 1 - eq(a, b); }

Tensor tril(const TensorArg& x) {
  require(x.shape().rank() >= 2, "tril({}): it needs two axes or more", x.type().text());
  return masked_fill(x, 1 - lower_triangle(x.shape()[-2], x.shape()[-1]), 0);
}

Tensor scaled_dot_product_attention(const TensorArg& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Tensor scores = matmul(query / std::sqrt(query.shape()[-1]), transpose(key, -2, -1));
  Tensor mask = options.mask.defined() ? options.mask > 0 : Tensor();
  if (options.is_causal) {
    const Tensor earlier = lower_triangle(scores.shape()[-2], scores.shape()[-1]);
    mask = mask.defined() ? mask * earlier : earlier;
  }
  const Tensor weights = mask.defined() ? softmax_within(scores, mask) : softmax(scores, -1);
  return matmul(dropout(weights, options.dropout, options.generator), value);
}

}  // namespace plumb
