#include "plumb/core/ops/normalization.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "ops/move_axis.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

/// Which statistic and which weight each value in memory goes with.
struct Grouping {
  static Grouping of_batch_norm(const Shape& x) { return {x.count(), x[1], x.count(), 1}; }
  static Grouping of_rows(const Shape& x, bool centered) {
    return {x.count(), x[-1], x[-1], x[-1], centered};
  }
  static Grouping of_group_norm(const Shape& x, int64_t groups) {
    return {x.count(), x[-1], x.count() / x[0], x[-1] / groups};
  }

  int64_t group(int64_t i) const { return i / block * (columns / run) + i % columns / run; }
  int64_t groups() const { return count / block * (columns / run); }
  double size() const { return static_cast<double>(count) / static_cast<double>(groups()); }

  int64_t count, columns;
  /// A group is a run of columns within a block of values.
  int64_t block, run;
  bool centered = true;
};

double value_or(const Array& optional, int64_t index, double otherwise) {
  return optional.present() ? optional.values[index] : otherwise;
}

struct Moments {
  std::vector<double> mean, variance;
};

Moments moments_of(const Array& x, const Grouping& by) {
  Moments moments{std::vector<double>(by.groups()), std::vector<double>(by.groups())};
  for (int64_t i = 0; i < by.count && by.centered; ++i) moments.mean[by.group(i)] += x.values[i] / by.size();
  for (int64_t i = 0; i < by.count; ++i) {
    moments.variance[by.group(i)] += std::pow(x.values[i] - moments.mean[by.group(i)], 2) / by.size();
  }
  return moments;
}

void normalise(const Arrays& in, Arrays& out, const Grouping& by, const Moments& moments, double eps) {
  out[1].values = moments.mean;
  for (int64_t g = 0; g < by.groups(); ++g) out[2].values[g] = 1 / std::sqrt(moments.variance[g] + eps);
  for (int64_t i = 0; i < by.count; ++i) {
    const double normal = (in[0].values[i] - moments.mean[by.group(i)]) * out[2].values[by.group(i)];
    out[0].values[i] = normal * value_or(in[1], i % by.columns, 1) + value_or(in[2], i % by.columns, 0);
  }
}

void differentiate(Arrays& in, Arrays& out, const Grouping& by, bool through_statistics) {
  const std::vector<double>& dy = in[0].values;
  const auto inverse_std = [&](int64_t i) { return in[4].values[by.group(i)]; };
  const auto normal = [&](int64_t i) {
    return (in[1].values[i] - in[3].values[by.group(i)]) * inverse_std(i);
  };
  const auto dnormal = [&](int64_t i) { return dy[i] * value_or(in[2], i % by.columns, 1); };
  std::vector<double> shift(by.groups());
  std::vector<double> slope(by.groups());
  for (int64_t i = 0; i < by.count; ++i) {
    out[1](i % by.columns) += dy[i] * normal(i);
    out[2](i % by.columns) += dy[i];
    if (by.centered) shift[by.group(i)] += dnormal(i) / by.size();
    slope[by.group(i)] += dnormal(i) * normal(i) / by.size();
  }
  for (int64_t g = 0; in.size() > ops::BatchNormGrad::mean_dweight && g < by.groups(); ++g) {
    slope[g] = in[ops::BatchNormGrad::mean_dweight](g) * in[2](g);
    shift[g] = in[ops::BatchNormGrad::mean_dbias](g) * in[2](g);
  }
  for (int64_t i = 0; i < by.count; ++i) {
    const double correction = through_statistics ? shift[by.group(i)] + slope[by.group(i)] * normal(i) : 0;
    out[0].values[i] = (dnormal(i) - correction) * inverse_std(i);
  }
}

TensorType per_channel(const TensorType& x) {
  require_floating(x, "the input");
  require(x.shape.rank() == 2 || x.shape.rank() == 4, "it takes vectors [N, C] or images [N, C, H, W]");
  return {{x.shape[1]}, x.dtype};
}

TensorType per_feature(const TensorType& x) {
  require_floating(x, "the input");
  require(x.shape.rank() > 0, "the input must have an axis");
  return {{x.shape[-1]}, x.dtype};
}

TensorType per_row(const TensorType& x) { return {{x.shape.count() / x.shape[-1]}, x.dtype}; }

Types infer_sample_norm(const Types& in, const TensorType& weight, const TensorType& statistic, double eps) {
  require_optional(in.at(1), weight, "the weight");
  require_optional(in.at(2), weight, "the bias");
  require(eps >= 0, "eps must not be negative");
  return {in[0], statistic, statistic};
}

Types infer_gradients(const Types& in, const TensorType& weight, const TensorType& statistic) {
  require_type(in.at(0), in.at(1), "the gradient");
  require_optional(in.at(2), weight, "the weight");
  require_type(in.at(3), statistic, "the mean");
  require_type(in.at(4), statistic, "the inverse deviation");
  return {in[1], weight, weight};
}

Tensors gradient_operands(const Backward& backward) {
  return {backward.gradients[0], backward.inputs[0], backward.inputs[1], backward.outputs[1],
          backward.outputs[2]};
}

Tensors sample_norm_gradients(const Op& op, const Backward& backward) {
  Tensors gradients = apply_op(op, gradient_operands(backward));
  for (const size_t optional : {1, 2}) {
    if (!backward.inputs[optional].defined()) gradients[optional] = {};
  }
  return gradients;
}

/// The axes of a weight or bias that has several are made into one.
Tensor normalize_last_axes(const Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Shape& shape = x.shape();
  const Shape& last = weight.defined() ? weight.shape() : bias.shape();
  if (last.rank() < 2) return apply_op(op, {x, weight, bias})[0];
  const int kept = shape.rank() - last.rank();
  require(kept >= 0 && std::equal(last.begin(), last.end(), shape.begin() + kept) &&
              (!bias.defined() || bias.shape() == last),
          "{}({}, {}, {}): the weight and the bias must have the last sizes of the input", op.name(),
          x.type().text(), weight.type().text(), bias.type().text());
  std::vector<int64_t> rows(shape.begin(), shape.begin() + kept);
  rows.push_back(last.count());
  const auto flat = [&](const Tensor& given) {
    return given.defined() ? reshape(given, {last.count()}) : given;
  };
  return reshape(apply_op(op, {reshape(x, Shape(rows)), flat(weight), flat(bias)})[0], shape);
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
  const Grouping by = Grouping::of_batch_norm(in[0].shape);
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
  differentiate(in, out, Grouping::of_batch_norm(in[1].shape), training);
}

template <bool centered>
Types RowNorm<centered>::infer(const Types& in) const {
  const TensorType weight = per_feature(in.at(0));
  return infer_sample_norm(in, weight, per_row(in[0]), eps);
}

template <bool centered>
void RowNorm<centered>::reference(Arrays& in, Arrays& out) const {
  const Grouping by = Grouping::of_rows(in[0].shape, centered);
  normalise(in, out, by, moments_of(in[0], by), eps);
}

template <bool centered>
Tensors RowNorm<centered>::gradient(const Backward& backward) {
  return sample_norm_gradients(RowNormGrad<centered>{}, backward);
}

template <bool centered>
std::string RowNorm<centered>::attributes() const {
  return fmt::format("eps {}", eps);
}

template <bool centered>
Types RowNormGrad<centered>::infer(const Types& in) {
  return infer_gradients(in, per_feature(in.at(1)), per_row(in.at(1)));
}

template <bool centered>
void RowNormGrad<centered>::reference(Arrays& in, Arrays& out) {
  differentiate(in, out, Grouping::of_rows(in[1].shape, centered), true);
}

template struct RowNorm<true>;
template struct RowNorm<false>;
template struct RowNormGrad<true>;
template struct RowNormGrad<false>;

Types GroupNorm::infer(const Types& in) const {
  const TensorType weight = per_feature(in.at(0));
  require(groups >= 1 && weight.shape[0] % groups == 0, "the groups must divide the {} channels",
          weight.shape[0]);
  return infer_sample_norm(in, weight, {{in[0].shape[0], groups}, in[0].dtype}, eps);
}

void GroupNorm::reference(Arrays& in, Arrays& out) const {
  const Grouping by = Grouping::of_group_norm(in[0].shape, groups);
  normalise(in, out, by, moments_of(in[0], by), eps);
}

Tensors GroupNorm::gradient(const Backward& backward) {
  return sample_norm_gradients(GroupNormGrad{}, backward);
}

std::string GroupNorm::attributes() const { return fmt::format("{} groups, eps {}", groups, eps); }

Types GroupNormGrad::infer(const Types& in) { return infer_gradients(in, per_feature(in.at(1)), in.at(3)); }

void GroupNormGrad::reference(Arrays& in, Arrays& out) {
  differentiate(in, out, Grouping::of_group_norm(in[1].shape, in[3].shape[1]), true);
}

}  // namespace ops

Tensor batch_norm(const TensorArg& x, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, const BatchNormOptions& options) {
  return apply_op(ops::BatchNorm{options.training, options.momentum, options.eps},
                  {x, weight, bias, running_mean, running_var})[0];
}

Tensor layer_norm(const TensorArg& x, const Tensor& weight, const Tensor& bias, double eps) {
  return normalize_last_axes(ops::LayerNorm{{eps}}, x, weight, bias);
}

Tensor rms_norm(const TensorArg& x, const Tensor& weight, double eps) {
  return normalize_last_axes(ops::RmsNorm{{eps}}, x, weight, {});
}

Tensor group_norm(const TensorArg& x, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  require(x.shape().rank() >= 2, "group_norm takes [N, C, ...], not {}", x.shape().text());
  return move_axis(apply_op(ops::GroupNorm{{eps}, groups}, {move_axis(x, 1, -1), weight, bias})[0], -1, 1);
}

}  // namespace plumb
