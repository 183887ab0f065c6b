#include "plumb/core/ops/normalization.h"

#include <cmath>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

/// Which statistic and which weight each value in memory goes with.
struct Grouping {
  static Grouping of_batch_norm(const Array& x) { return {x.shape.count(), x.shape[1], false}; }
  static Grouping of_layer_norm(const Array& x) { return {x.shape.count(), x.shape[-1], true}; }

  int64_t group(int64_t i) const { return by_row ? i / columns : i % columns; }
  int64_t groups() const { return by_row ? count / columns : columns; }
  double size() const { return static_cast<double>(count) / static_cast<double>(groups()); }

  int64_t count, columns;
  bool by_row;
};

struct Moments {
  std::vector<double> mean, variance;
};

Moments moments_of(const Array& x, const Grouping& by) {
  Moments moments{std::vector<double>(by.groups()), std::vector<double>(by.groups())};
  for (int64_t i = 0; i < by.count; ++i) moments.mean[by.group(i)] += x.values[i] / by.size();
  for (int64_t i = 0; i < by.count; ++i) {
    moments.variance[by.group(i)] += std::pow(x.values[i] - moments.mean[by.group(i)], 2) / by.size();
  }
  return moments;
}

void normalise(const Arrays& in, Arrays& out, const Grouping& by, const Moments& moments, double eps) {
  out[1].values = moments.mean;
  for (int64_t g = 0; g < by.groups(); ++g) out[2](g) = 1 / std::sqrt(moments.variance[g] + eps);
  for (int64_t i = 0; i < by.count; ++i) {
    const double normal = (in[0].values[i] - out[1](by.group(i))) * out[2](by.group(i));
    out[0].values[i] = normal * in[1].values[i % by.columns] + in[2].values[i % by.columns];
  }
}

void differentiate(Arrays& in, Arrays& out, const Grouping& by, bool through_statistics) {
  const std::vector<double>& dy = in[0].values;
  const auto normal = [&](int64_t i) { return (in[1].values[i] - in[3](by.group(i))) * in[4](by.group(i)); };
  const auto dnormal = [&](int64_t i) { return dy[i] * in[2](i % by.columns); };
  std::vector<double> shift(by.groups());
  std::vector<double> slope(by.groups());
  for (int64_t i = 0; i < by.count; ++i) {
    out[1](i % by.columns) += dy[i] * normal(i);
    out[2](i % by.columns) += dy[i];
    shift[by.group(i)] += dnormal(i) / by.size();
    slope[by.group(i)] += dnormal(i) * normal(i) / by.size();
  }
  for (int64_t g = 0; in.size() > ops::BatchNormGrad::mean_dweight && g < by.groups(); ++g) {
    slope[g] = in[ops::BatchNormGrad::mean_dweight](g) * in[2](g);
    shift[g] = in[ops::BatchNormGrad::mean_dbias](g) * in[2](g);
  }
  for (int64_t i = 0; i < by.count; ++i) {
    const double correction = through_statistics ? shift[by.group(i)] + slope[by.group(i)] * normal(i) : 0;
    out[0].values[i] = (dnormal(i) - correction) * in[4](by.group(i));
  }
}

TensorType per_channel(const TensorType& x) {
  require_floating(x, "the input");
  require(x.shape.rank() == 2 || x.shape.rank() == 4, "it takes vectors [N, C] or images [N, C, H, W]");
  return {{x.shape[1]}, x.dtype};
}

TensorType per_feature(const TensorType& x) {
  require_floating(x, "the input");
  require(x.shape.rank() != 4, "the last axis of rank 4 is not last in memory");
  return {{x.shape[-1]}, x.dtype};
}

TensorType per_row(const TensorType& x) { return {{x.shape.count() / x.shape[-1]}, x.dtype}; }

Types infer_gradients(const Types& in, const TensorType& weight, const TensorType& statistic) {
  require_type(in.at(0), in.at(1), "the gradient");
  require_type(in.at(2), weight, "the weight");
  require_type(in.at(3), statistic, "the mean");
  require_type(in.at(4), statistic, "the inverse deviation");
  return {in[1], weight, weight};
}

Tensors gradient_operands(const Backward& backward) {
  return {backward.gradients[0], backward.inputs[0], backward.inputs[1], backward.outputs[1],
          backward.outputs[2]};
}

}  // namespace

namespace ops {

Types BatchNorm::infer(const Types& in) const {
  const TensorType vector = per_channel(in.at(0));
  for (size_t input = 1; input <= 4; ++input) require_type(in.at(input), vector, "each weight and statistic");
  require(!training || in[0].shape.count() > in[0].shape[1],
          "training needs more than one value a channel; use a larger batch");
  require(eps >= 0 && momentum >= 0 && momentum <= 1,
          "eps must not be negative, and momentum must be from 0 to 1");
  return {in[0], vector, vector};
}

void BatchNorm::reference(Arrays& in, Arrays& out) const {
  const Grouping by = Grouping::of_batch_norm(in[0]);
  const Moments moments = training ? moments_of(in[0], by) : Moments{in[3].values, in[4].values};
  normalise(in, out, by, moments, eps);
  if (!training) return;
  for (int64_t c = 0; c < by.columns; ++c) {
    in[3](c) = (1 - momentum) * in[3](c) + momentum * moments.mean[c];
    in[4](c) = (1 - momentum) * in[4](c) + momentum * moments.variance[c] * by.size() / (by.size() - 1);
  }
}

std::string BatchNorm::attributes() const {
  return training ? fmt::format("training, momentum {}, eps {}", momentum, eps)
                  : fmt::format("evaluation, eps {}", eps);
}

Tensors BatchNorm::gradient(const Backward& backward) const {
  return apply_op(BatchNormGrad{training}, gradient_operands(backward));
}

Types BatchNormGrad::infer(const Types& in) {
  const TensorType vector = per_channel(in.at(1));
  if (in.size() > mean_dweight) {
    for (const Input given : {mean_dweight, mean_dbias})
      require_type(in.at(given), vector, "each given mean");
  }
  return infer_gradients(in, vector, vector);
}

void BatchNormGrad::reference(Arrays& in, Arrays& out) const {
  differentiate(in, out, Grouping::of_batch_norm(in[1]), training);
}

Types LayerNorm::infer(const Types& in) const {
  require_type(in.at(1), per_feature(in[0]), "the weight");
  require_type(in.at(2), in[1], "the bias");
  require(eps >= 0, "eps must not be negative");
  return {in[0], per_row(in[0]), per_row(in[0])};
}

void LayerNorm::reference(Arrays& in, Arrays& out) const {
  const Grouping by = Grouping::of_layer_norm(in[0]);
  normalise(in, out, by, moments_of(in[0], by), eps);
}

std::string LayerNorm::attributes() const { return fmt::format("eps {}", eps); }

Tensors LayerNorm::gradient(const Backward& backward) {
  return apply_op(LayerNormGrad{}, gradient_operands(backward));
}

Types LayerNormGrad::infer(const Types& in) {
  return infer_gradients(in, per_feature(in.at(1)), per_row(in.at(1)));
}

void LayerNormGrad::reference(Arrays& in, Arrays& out) {
  differentiate(in, out, Grouping::of_layer_norm(in[1]), true);
}

}  // namespace ops

Tensor batch_norm(const TensorArg& x, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, const BatchNormOptions& options) {
  return apply_op(ops::BatchNorm{options.training, options.momentum, options.eps},
                  {x, weight, bias, running_mean, running_var})[0];
}

Tensor layer_norm(const TensorArg& x, const Tensor& weight, const Tensor& bias, double eps) {
  const Shape& shape = x.shape();
  if (shape.rank() != 4) return apply_op(ops::LayerNorm{eps}, {x, weight, bias})[0];
  return reshape(layer_norm(reshape(x, {shape.count() / shape[3], shape[3]}), weight, bias, eps), shape);
}

}  // namespace plumb
