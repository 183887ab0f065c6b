#pragma once

#include <vector>

#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/tensor.h"

// Tensor functions. Each computes what PyTorch's of that name computes, and throws InputError for wrong
// operands.

namespace plumb {

// Elementwise, with NumPy's broadcasting.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, double b);
Tensor operator-(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);
Tensor operator/(const Tensor& a, double b);
Tensor operator+(double a, const Tensor& b);
Tensor operator-(double a, const Tensor& b);
Tensor operator*(double a, const Tensor& b);
Tensor operator/(double a, const Tensor& b);
Tensor operator-(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);

/// Over the given axes, or over all of them when there are none.
Tensor sum(const Tensor& x, const std::vector<int>& axes = {}, bool keep_axes = false);
Tensor mean(const Tensor& x, const std::vector<int>& axes = {}, bool keep_axes = false);
/// The reverse of broadcast_to.
Tensor sum_to(const Tensor& x, const Shape& shape);

Tensor constant(const TensorType& type, double value);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor reshape(const Tensor& x, const Shape& shape);
/// Keeps axis 0.
Tensor flatten(const Tensor& x);
Tensor permute(const Tensor& x, const std::vector<int>& axes);
Tensor concat(const Tensors& parts, int axis);
Tensor slice(const Tensor& x, int axis, int64_t begin, int64_t end);
/// Overwrites a real tensor, at every replay when traced.
void assign(const Tensor& state, const Tensor& value);

/// Of two matrices.
Tensor matmul(const Tensor& a, const Tensor& b);
/// Over the last axis of `x`; `weight` is [out, in].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor max_pool2d(const Tensor& x, const PoolOptions& options);
Tensor avg_pool2d(const Tensor& x, const PoolOptions& options);
/// [N, C, H, W] to [N, C].
Tensor global_avg_pool(const Tensor& x);

struct BatchNormOptions {
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// On [N, C] or [N, C, H, W]. Training updates the running statistics, and needs two values a channel or
/// more.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, const BatchNormOptions& options);
/// Over the last axis.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps = 1e-5);

/// The state from which dropout() draws. It lives on the device, so each replay has a new mask.
Tensor make_generator(uint64_t seed);
Tensor dropout(const Tensor& x, double rate, const Tensor& generator);
/// `ids` is int64, [N] or [N, T].
Tensor embedding(const Tensor& ids, const Tensor& weight);

struct RecurrentWeights {
  Tensor weight_ih, weight_hh, bias_ih, bias_hh;
};
struct RecurrentResult {
  /// [N, T, hidden], zero past each row's length.
  Tensor sequence;
  /// [N, hidden], the state after each row's own last step.
  Tensor last;
};
/// One direction of one layer over [N, T, features], from a zero state. `lengths` is int64 [N], or undefined.
RecurrentResult recurrent(Cell cell, const Tensor& x, const RecurrentWeights& weights,
                          const Tensor& lengths = {}, bool reverse = false);

/// The mean over rows, from logits [N, classes] and int64 labels [N].
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
/// The mean over all values. The shapes must be equal.
Tensor mse(const Tensor& prediction, const Tensor& target);

}  // namespace plumb
