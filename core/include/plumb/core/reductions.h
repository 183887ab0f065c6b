#pragma once

#include <vector>

#include "plumb/core/tensor.h"

// More functions along axes, beside sum, mean, max, argmax and softmax in functions.h. Each computes what
// PyTorch's of that name computes, and throws InputError for wrong operands. A negative axis counts from the
// end, and an empty list of axes means all of them.

namespace plumb {

/// The smallest values along an axis, or NaN if there is one. The first of equal ones gets the gradient.
Tensor min(const TensorArg& x, int axis, bool keep_axis = false);
/// Their int64 places.
Tensor argmin(const TensorArg& x, int axis, bool keep_axis = false);
/// Like max and min, but equal values share the gradient.
Tensor amax(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Tensor amin(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);

struct TopKOptions {
  bool largest = true;
};
struct TopKResult {
  Tensor values;
  /// int64
  Tensor indices;
};
/// The `k` largest or smallest values along an axis, sorted. NaN is the largest, and equal values keep their
/// order.
TopKResult topk(const TensorArg& x, int64_t k, int axis = -1, const TopKOptions& options = {});

/// bool: whether any value is not zero, and whether all are not.
Tensor any(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Tensor all(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);

struct VarianceOptions {
  /// The squares are divided by their number less this.
  double correction = 1;
  bool keep_axes = false;
};
Tensor var(const TensorArg& x, const std::vector<int>& axes = {}, const VarianceOptions& options = {});
/// PyTorch's `std`. Its gradient is 0 where all the values are equal.
Tensor stddev(const TensorArg& x, const std::vector<int>& axes = {}, const VarianceOptions& options = {});

Tensor logsumexp(const TensorArg& x, const std::vector<int>& axes = {}, bool keep_axes = false);
/// Running sums. Those of integers and of bool are exact, and int64.
Tensor cumsum(const TensorArg& x, int axis);

}  // namespace plumb
