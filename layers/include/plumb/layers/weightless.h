#pragma once

#include <functional>

#include "plumb/core/functions.h"
#include "plumb/core/random.h"
#include "plumb/core/resize.h"
#include "plumb/layers/module.h"

namespace plumb {

/// A tensor function as a layer. Errors name the caller's line, not this header's.
template <Tensor (*function)(const TensorArg&)>
class FunctionLayer : public Module {
  Tensor forward(const Tensor& x, const Context& /*context*/) const override { return function({x, {}}); }
};
using ReLU = FunctionLayer<relu>;
using Tanh = FunctionLayer<tanh>;
using Sigmoid = FunctionLayer<sigmoid>;
using GELU = FunctionLayer<gelu>;
using SiLU = FunctionLayer<silu>;
using Softplus = FunctionLayer<softplus>;
using Flatten = FunctionLayer<flatten>;
using GlobalAvgPool = FunctionLayer<global_avg_pool>;

/// Any function without weights as a layer: `Lambda([](const Tensor& x) { return leaky_relu(x, 0.2); })`.
class Lambda : public Module {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {}

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  std::function<Tensor(const Tensor&)> function_;
};

template <Tensor (*pool)(const TensorArg&, const PoolOptions&)>
class PoolingLayer : public Module {
 public:
  explicit PoolingLayer(const PoolOptions& options) : options_(options) {}
  /// Square windows that do not overlap.
  explicit PoolingLayer(std::integral auto kernel) : options_{.kernel = kernel} {}

 private:
  Tensor forward(const Tensor& x, const Context& /*context*/) const override {
    return pool({x, {}}, options_);
  }

  PoolOptions options_;
};
using MaxPool2d = PoolingLayer<max_pool2d>;
using AvgPool2d = PoolingLayer<avg_pool2d>;

template <Tensor (*pool)(const TensorArg&, Size2)>
class AdaptivePoolingLayer : public Module {
 public:
  explicit AdaptivePoolingLayer(Size2 output_size) : output_size_(output_size) {}

 private:
  Tensor forward(const Tensor& x, const Context& /*context*/) const override {
    return pool({x, {}}, output_size_);
  }

  Size2 output_size_;
};
using AdaptiveAvgPool2d = AdaptivePoolingLayer<adaptive_avg_pool2d>;
using AdaptiveMaxPool2d = AdaptivePoolingLayer<adaptive_max_pool2d>;

class Upsample : public Module {
 public:
  explicit Upsample(const InterpolateOptions& options) : options_(options) {}

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  InterpolateOptions options_;
};

/// Draws a new mask at each pass in training mode, from make_generator(seed). `rate` is from 0 to 1.
class Dropout : public Module {
 public:
  explicit Dropout(double rate, uint64_t seed = default_random().bits());

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  double rate_;
  Tensor generator_;
};

}  // namespace plumb
