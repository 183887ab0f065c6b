#include "plumb/layers/weighted.h"

#include <fmt/format.h>

namespace plumb {
namespace {

/// For a norm that has no weight to check its input against.
void require_features(std::string_view layer, const Shape& x, int64_t features) {
  if (x.rank() == 0 || x[-1] != features)
    throw InputError(fmt::format("{} takes [..., {}], not {}", layer, features, x.text()));
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options, Init init,
               Random& random)
    : weight_(add_parameter("weight", initial_weight({out_features, in_features}, init, random))) {
  if (options.bias) bias_ = add_parameter("bias", initial_bias(weight_.shape(), init, random));
}

Tensor Linear::forward(const Tensor& x, const Context& /*context*/) const {
  return linear(x, weight_, bias_);
}

Shape Conv2dOptions::weight_shape(int64_t in_channels, int64_t out_channels) const {
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    throw InputError(fmt::format("groups is {}, but must divide both the {} input and the {} output channels",
                                 groups, in_channels, out_channels));
  }
  return {out_channels, in_channels / groups, kernel.h, kernel.w};
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, const Conv1dOptions& options, Init init,
               Random& random)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  const Shape filters = Conv2dOptions{.kernel = {1, options.kernel}, .groups = options.groups}.weight_shape(
      in_channels, out_channels);
  weight_ = add_parameter("weight", initial_weight({filters[0], filters[1], filters[3]}, init, random));
  if (options.bias) bias_ = add_parameter("bias", initial_bias(weight_.shape(), init, random));
}

Tensor Conv1d::forward(const Tensor& x, const Context& /*context*/) const {
  return conv1d(x, weight_, bias_, options_);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, const Conv2dOptions& options, Init init,
               Random& random)
    : options_(options.convolution()),
      weight_(add_parameter("weight",
                            initial_weight(options.weight_shape(in_channels, out_channels), init, random))) {
  if (options.bias) bias_ = add_parameter("bias", initial_bias(weight_.shape(), init, random));
}

Tensor Conv2d::forward(const Tensor& x, const Context& /*context*/) const {
  return conv2d(x, weight_, bias_, options_);
}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels,
                                 const ConvTranspose2dOptions& options, Init init, Random& random)
    : options_(options) {
  // Its filters are those of the convolution that runs the other way.
  const Shape shape = Conv2dOptions{.kernel = options.kernel, .groups = options.groups}.weight_shape(
      out_channels, in_channels);
  weight_ = add_parameter("weight", initial_weight(shape, init, random));
  if (options.bias) bias_ = add_parameter("bias", initial_bias(shape.with(0, out_channels), init, random));
}

Tensor ConvTranspose2d::forward(const Tensor& x, const Context& /*context*/) const {
  return conv_transpose2d(x, weight_, bias_,
                          {options_.stride, options_.padding, options_.dilation, options_.groups},
                          options_.output_padding);
}

Embedding::Embedding(int64_t vocabulary, int64_t features, Random& random)
    : weight_(add_parameter("weight", random_normal({vocabulary, features}, 1, random))) {}

Tensor Embedding::forward(const Tensor& x, const Context& /*context*/) const { return embedding(x, weight_); }

BatchNorm::BatchNorm(int64_t channels, const BatchNormSettings& settings)
    : settings_(settings),
      weight_(add_parameter("weight", Tensor::full({channels}, 1))),
      bias_(add_parameter("bias", Tensor::zeros({channels}))),
      running_mean_(add_buffer("running_mean", Tensor::zeros({channels}))),
      running_var_(add_buffer("running_var", Tensor::full({channels}, 1))),
      batches_tracked_(add_counter("num_batches_tracked")) {}

Tensor BatchNorm::forward(const Tensor& x, const Context& context) const {
  const bool training = context.mode == Mode::train;
  Tensor y = batch_norm(x, weight_, bias_, running_mean_, running_var_,
                        {.training = training, .momentum = settings_.momentum, .eps = settings_.eps});
  if (training) assign(batches_tracked_, batches_tracked_ + 1);
  return y;
}

LayerNorm::LayerNorm(int64_t features, const LayerNormSettings& settings)
    : features_(features), eps_(settings.eps) {
  if (!settings.elementwise_affine) return;
  weight_ = add_parameter("weight", Tensor::full({features}, 1));
  if (settings.bias) bias_ = add_parameter("bias", Tensor::zeros({features}));
}

Tensor LayerNorm::forward(const Tensor& x, const Context& /*context*/) const {
  if (!weight_.defined()) require_features("LayerNorm", x.shape(), features_);
  return layer_norm(x, weight_, bias_, eps_);
}

RMSNorm::RMSNorm(int64_t features, const RMSNormSettings& settings)
    : features_(features), eps_(settings.eps) {
  if (settings.elementwise_affine) weight_ = add_parameter("weight", Tensor::full({features}, 1));
}

Tensor RMSNorm::forward(const Tensor& x, const Context& /*context*/) const {
  if (!weight_.defined()) require_features("RMSNorm", x.shape(), features_);
  return rms_norm(x, weight_, eps_);
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const GroupNormSettings& settings)
    : groups_(groups), eps_(settings.eps) {
  if (groups < 1 || channels % groups != 0)
    throw InputError(fmt::format("groups is {}, but must divide the {} channels", groups, channels));
  if (!settings.affine) return;
  weight_ = add_parameter("weight", Tensor::full({channels}, 1));
  bias_ = add_parameter("bias", Tensor::zeros({channels}));
}

Tensor GroupNorm::forward(const Tensor& x, const Context& /*context*/) const {
  return group_norm(x, groups_, weight_, bias_, eps_);
}

}  // namespace plumb
