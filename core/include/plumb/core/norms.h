#pragma once

#include <limits>

#include "plumb/core/tensor.h"

namespace plumb {

struct BatchNormOptions {
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};
/// On [N, C] or [N, C, H, W]. Training updates the running statistics, and needs two values a channel or
/// more.
Tensor batch_norm(const TensorArg& x, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, const BatchNormOptions& options);

// In the next three, the weight and the bias may each be left out.

/// Over the last axis, or over as many of the last axes as the weight or the bias has.
Tensor layer_norm(const TensorArg& x, const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5);
/// x / sqrt(mean(x * x) + eps) * weight, over the same axes.
Tensor rms_norm(const TensorArg& x, const Tensor& weight = {},
                double eps = std::numeric_limits<float>::epsilon());
/// On [N, C, ...], over each sample's `groups` runs of channels. The weight and the bias are [C].
Tensor group_norm(const TensorArg& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

}  // namespace plumb
