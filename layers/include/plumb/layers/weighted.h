#pragma once

#include "plumb/core/functions.h"
#include "plumb/layers/init.h"
#include "plumb/layers/module.h"

// Each layer computes what PyTorch's of that name computes, and has its tensor names and layouts.

namespace plumb {

struct LinearOptions {
  bool bias = true;
};

/// Over the last axis.
class Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {},
         Init init = Init::pytorch, Random& random = default_random());

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  Tensor weight_, bias_;
};

struct Conv1dOptions {
  int64_t kernel = 0;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class Conv1d : public Module {
 public:
  Conv1d(int64_t in_channels, int64_t out_channels, const Conv1dOptions& options, Init init = Init::pytorch,
         Random& random = default_random());

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  ConvOptions1d options_;
  Tensor weight_, bias_;
};

struct Conv2dOptions {
  Size2 kernel;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  int64_t groups = 1;
  bool bias = true;

  ConvOptions convolution() const { return {stride, padding, dilation, groups}; }
  /// Throws InputError unless `groups` divides both channel counts.
  Shape weight_shape(int64_t in_channels, int64_t out_channels) const;
};

class Conv2d : public Module {
 public:
  Conv2d(int64_t in_channels, int64_t out_channels, const Conv2dOptions& options, Init init = Init::pytorch,
         Random& random = default_random());

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  ConvOptions options_;
  Tensor weight_, bias_;
};

struct ConvTranspose2dOptions {
  Size2 kernel;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 output_padding = 0;
  Size2 dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class ConvTranspose2d : public Module {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, const ConvTranspose2dOptions& options,
                  Init init = Init::pytorch, Random& random = default_random());

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  ConvTranspose2dOptions options_;
  Tensor weight_, bias_;
};

/// From int64 ids below `vocabulary`. The vectors start standard normal.
class Embedding : public Module {
 public:
  Embedding(int64_t vocabulary, int64_t features, Random& random = default_random());

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  Tensor weight_;
};

struct BatchNormSettings {
  double momentum = 0.1;
  double eps = 1e-5;
};

/// BatchNorm1d on [N, C] and BatchNorm2d on [N, C, H, W].
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormSettings& settings = {});

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  BatchNormSettings settings_;
  Tensor weight_, bias_, running_mean_, running_var_, batches_tracked_;
};

struct LayerNormSettings {
  double eps = 1e-5;
  /// Without it there is no weight and no bias.
  bool elementwise_affine = true;
  bool bias = true;
};

/// Over the last axis.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t features, const LayerNormSettings& settings = {});

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  int64_t features_;
  double eps_;
  Tensor weight_, bias_;
};

struct RMSNormSettings {
  double eps = std::numeric_limits<float>::epsilon();
  bool elementwise_affine = true;
};

/// Over the last axis.
class RMSNorm : public Module {
 public:
  explicit RMSNorm(int64_t features, const RMSNormSettings& settings = {});

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  int64_t features_;
  double eps_;
  Tensor weight_;
};

struct GroupNormSettings {
  double eps = 1e-5;
  bool affine = true;
};

class GroupNorm : public Module {
 public:
  GroupNorm(int64_t groups, int64_t channels, const GroupNormSettings& settings = {});

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;

  int64_t groups_;
  double eps_;
  Tensor weight_, bias_;
};

}  // namespace plumb
