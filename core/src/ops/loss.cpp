#include "plumb/core/ops/loss.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "check.h"
#include "ops/move_axis.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace ops {
namespace {

const Tensor& own_gradient(std::string_view name, const Backward& backward) {
  require(!backward.gradients[1].defined(),
          "{} has no second derivative; write the loss with elementwise functions", name);
  return backward.outputs[1];
}

}  // namespace

Types CrossEntropy::infer(const Types& in) const {
  const TensorType& logits = in.at(0);
  require_floating(logits, "the logits");
  require(logits.shape.rank() > 0, "the logits must be [N, classes, ...]");
  const Shape places(std::span(logits.shape.begin(), logits.shape.end() - 1));
  require_type(in.at(1), {places, DType::int64}, "the labels");
  require_optional(in.at(2), {{logits.shape[-1]}, logits.dtype}, "the weight");
  require(label_smoothing >= 0 && label_smoothing <= 1, "label_smoothing must be from 0 to 1");
  const TensorType scalar{{}, logits.dtype};
  return {reduction == Reduction::none ? TensorType{places, logits.dtype} : scalar, logits, scalar, scalar};
}

void CrossEntropy::reference(Arrays& in, Arrays& out) const {
  const int64_t classes = in[0].shape[-1];
  const std::vector<double>& labels = in[1].values;
  const auto weight = [&](int64_t c) { return in[2].present() ? in[2].values[c] : 1; };
  const auto counts = [&](double label) {
    return !ignore_index || label != static_cast<double>(*ignore_index);
  };
  const auto is_class = [&](double label) { return label >= 0 && label < static_cast<double>(classes); };
  double& divisor = out[total_weight].values[0];
  double& total = out[total_loss].values[0];
  for (const double label : labels) {
    if (counts(label)) divisor += is_class(label) ? weight(static_cast<int64_t>(label)) : 1;
  }
  for (int64_t row = 0; row < std::ssize(labels); ++row) {
    const double* logits = &in[0].values[row * classes];
    const double label = labels[row];
    const double largest = *std::max_element(logits, logits + classes);
    double exponentials = counts(label) && !is_class(label) ? NAN : 0;
    for (int64_t c = 0; c < classes; ++c) exponentials += std::exp(logits[c] - largest);

    // How much of each class's negative log-probability is in the loss.
    std::vector<double> shares(classes);
    double loss = 0;
    for (int64_t c = 0; c < classes && counts(label); ++c) {
      const double surprise = std::log(exponentials) + (largest - logits[c]);
      const auto add = [&](double share) {
        shares[c] += share / (reduction == Reduction::mean ? divisor : 1);
        loss += share * surprise;
      };
      if (static_cast<double>(c) == label || !is_class(label)) add((1 - label_smoothing) * weight(c));
      if (label_smoothing > 0) add(label_smoothing / static_cast<double>(classes) * weight(c));
    }
    const double all_shares = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (int64_t c = 0; c < classes; ++c)
      out[1].values[row * classes + c] =
          std::exp(logits[c] - largest) / exponentials * all_shares - shares[c];
    if (reduction == Reduction::none) out[0].values[row] = loss;
    total += loss;
  }
  if (reduction != Reduction::none) out[0].values[0] = reduction == Reduction::mean ? total / divisor : total;
}

Tensors CrossEntropy::gradient(const Backward& backward) const {
  const Tensor& slopes = own_gradient(name, backward);
  const Tensor& dloss = backward.gradients[0];
  return {slopes * (reduction == Reduction::none ? unsqueeze(dloss, -1) : dloss)};
}

std::string CrossEntropy::attributes() const {
  std::string text = reduction == Reduction::mean ? "mean" : reduction == Reduction::sum ? "sum" : "none";
  if (ignore_index) text += fmt::format(", ignoring {}", *ignore_index);
  if (label_smoothing != 0) text += fmt::format(", smoothing {}", label_smoothing);
  return text;
}

InputRule CrossEntropy::input(int index, const Types& in) const {
  if (index == 1) return InputRule::indices(in[0].shape[-1], "label", ignore_index);
  return index == 0 ? InputRule{InputRule::activation} : InputRule::positive(InputRule::as_stored);
}

Types MeanSquaredError::infer(const Types& in) {
  require_floating(in.at(0), "the prediction");
  require_type(in.at(1), in[0], "the target");
  return {{{}, in[0].dtype}, in[0]};
}

void MeanSquaredError::reference(Arrays& in, Arrays& out) {
  const auto count = static_cast<double>(in[0].values.size());
  for (size_t i = 0; i < in[0].values.size(); ++i) {
    const double error = in[0].values[i] - in[1].values[i];
    out[0].values[0] += error * error / count;
    out[1].values[i] = 2 * error / count;
  }
}

Tensors MeanSquaredError::gradient(const Backward& backward) {
  const Tensor dprediction = own_gradient(name, backward) * backward.gradients[0];
  return {dprediction, -dprediction};
}

}  // namespace ops

Tensor CrossEntropyLoss::operator()(const TensorArg& logits, const Tensor& labels) const {
  Tensor classes_last = logits;
  if (const Shape& shape = logits.shape(); shape.rank() > 2) {
    std::vector<int64_t> places(shape.begin(), shape.end());
    places.erase(places.begin() + 1);
    require_type(labels.type(), {Shape(places), DType::int64},
                 fmt::format("cross_entropy({}, {}): the classes are on axis 1, so the labels",
                             logits.type().text(), labels.type().text()));
    classes_last = move_axis(logits, 1, -1);
  }
  return apply_op(ops::CrossEntropy{options_.ignore_index, options_.reduction, options_.label_smoothing},
                  {classes_last, labels, options_.weight})[0];
}

Tensor cross_entropy(const TensorArg& logits, const Tensor& labels) {
  return CrossEntropyLoss()(logits, labels);
}

Tensor mse(const TensorArg& prediction, const Tensor& target) {
  return apply_op(ops::MeanSquaredError{}, {prediction, target})[0];
}

}  // namespace plumb
