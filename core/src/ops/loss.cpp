#include "plumb/core/ops/loss.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace ops {
namespace {

Tensor scaled_own_gradient(std::string_view name, const Backward& backward) {
  require(!backward.gradients[1].defined(),
          "{} has no second derivative; write the loss with elementwise functions", name);
  return backward.outputs[1] * backward.gradients[0];
}

}  // namespace

Types CrossEntropy::infer(const Types& in) {
  require_floating(in.at(0), "the logits");
  require(in[0].shape.rank() == 2, "the logits must be [N, classes]");
  require_type(in.at(1), {{in[0].shape[0]}, DType::int64}, "the labels");
  return {{{}, in[0].dtype}, in[0]};
}

void CrossEntropy::reference(Arrays& in, Arrays& out) {
  Array& logits = in[0];
  const auto rows = static_cast<double>(logits.shape[0]);
  const int64_t classes = logits.shape[1];
  for (int64_t n = 0; n < logits.shape[0]; ++n) {
    const double largest = *std::max_element(&logits(n, 0), &logits(n, 0) + classes);
    double total = 0;
    for (int64_t c = 0; c < classes; ++c) total += std::exp(logits(n, c) - largest);
    const auto label = static_cast<int64_t>(in[1](n));
    out[0].values[0] += (std::log(total) + (largest - logits(n, label))) / rows;
    for (int64_t c = 0; c < classes; ++c) {
      out[1](n, c) = (std::exp(logits(n, c) - largest) / total - (c == label ? 1 : 0)) / rows;
    }
  }
}

Tensors CrossEntropy::gradient(const Backward& backward) { return {scaled_own_gradient(name, backward)}; }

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
  const Tensor dprediction = scaled_own_gradient(name, backward);
  return {dprediction, -dprediction};
}

}  // namespace ops

Tensor cross_entropy(const TensorArg& logits, const Tensor& labels) {
  return apply_op(ops::CrossEntropy{}, {logits, labels})[0];
}

Tensor mse(const TensorArg& prediction, const Tensor& target) {
  return apply_op(ops::MeanSquaredError{}, {prediction, target})[0];
}

}  // namespace plumb
