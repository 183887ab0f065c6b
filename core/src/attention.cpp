#include "plumb/core/attention.h"

#include <numeric>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

Tensor lower_triangle(int64_t rows, int64_t columns) { return unsqueeze(arange(rows), 1) >= arange(columns); }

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

}  // namespace plumb
