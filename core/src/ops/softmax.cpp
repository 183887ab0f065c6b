#include "plumb/core/ops/softmax.h"

#include <cmath>

#include "axes.h"
#include "check.h"
#include "ops/line.h"
#include "plumb/core/functions.h"
#include "plumb/core/reductions.h"

namespace plumb {
namespace ops {
namespace {

double largest_of(const Line& x) {
  double largest = -INFINITY;
  for (int64_t i = 0; i < x.size(); ++i) largest = std::fmax(largest, x[i]);
  return largest;
}

double sum_of_exponentials(const Line& x, double shift) {
  double total = 0;
  for (int64_t i = 0; i < x.size(); ++i) total += std::exp(x[i] - shift);
  return total;
}

}  // namespace

Types Softmax::infer(const Types& in) {
  require_floating(in.at(0), "the operand");
  return {in[0]};
}

void Softmax::reference(Arrays& in, Arrays& out) const {
  const auto compute = [](const Line& x, const Line& y) {
    const double shift = largest_of(x);
    const double total = sum_of_exponentials(x, shift);
    for (int64_t i = 0; i < x.size(); ++i) y[i] = std::exp(x[i] - shift) / total;
  };
  for_each_line(axis, compute, in[0], out[0]);
}

Tensors Softmax::gradient(const Backward& backward) const {
  return apply_op(SoftmaxGrad{{axis}, /*logarithm=*/false}, {backward.gradients[0], backward.outputs[0]});
}

void LogSoftmax::reference(Arrays& in, Arrays& out) const {
  const auto compute = [](const Line& x, const Line& y) {
    const double shift = largest_of(x);
    const double total = sum_of_exponentials(x, shift);
    for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] - shift - std::log(total);
  };
  for_each_line(axis, compute, in[0], out[0]);
}

Tensors LogSoftmax::gradient(const Backward& backward) const {
  return apply_op(SoftmaxGrad{{axis}, /*logarithm=*/true}, {backward.gradients[0], backward.outputs[0]});
}

Types SoftmaxGrad::infer(const Types& in) {
  require_type(in.at(0), in.at(1), "the gradient");
  return Softmax::infer(in);
}

void SoftmaxGrad::reference(Arrays& in, Arrays& out) const {
  const auto compute = [&](const Line& dy, const Line& y, const Line& dx) {
    double total = 0;
    for (int64_t i = 0; i < y.size(); ++i) total += logarithm ? dy[i] : dy[i] * y[i];
    for (int64_t i = 0; i < y.size(); ++i)
      dx[i] = logarithm ? dy[i] - std::exp(y[i]) * total : y[i] * (dy[i] - total);
  };
  for_each_line(axis, compute, in[0], in[1], out[0]);
}

Tensors SoftmaxGrad::gradient(const Backward& backward) const {
  const Tensor& dy = backward.inputs[0];
  const Tensor& y = backward.inputs[1];
  const Tensor& outer = backward.gradients[0];
  const auto total = [&](const Tensor& terms) { return sum(terms, {axis}, /*keep_axes=*/true); };
  if (logarithm) {
    const Tensor weighted = outer * exp(y);
    return {outer - total(weighted), -weighted * total(dy)};
  }
  return {apply_op(*this, {outer, y})[0], outer * (dy - total(dy * y)) - dy * total(outer * y)};
}

Types LogSumExp::infer(const Types& in) const {
  require_floating(in.at(0), "the operand");
  return {{in[0].shape.with(axis, 1), in[0].dtype}};
}

void LogSumExp::reference(Arrays& in, Arrays& out) const {
  const auto compute = [](const Line& x, const Line& y) {
    const double shift = std::isinf(largest_of(x)) ? 0 : largest_of(x);
    y[0] = shift + std::log(sum_of_exponentials(x, shift));
  };
  for_each_line(axis, compute, in[0], out[0]);
}

Tensors LogSumExp::gradient(const Backward& backward) const {
  // Not exp(x - y), since a large y has lost the digits that tell the values apart.
  return {backward.gradients[0] * softmax(backward.inputs[0], axis)};
}

}  // namespace ops

Tensor softmax(const TensorArg& x, int axis) {
  return apply_op(ops::Softmax{{axis_of("softmax", x, axis)}}, {x})[0];
}

Tensor log_softmax(const TensorArg& x, int axis) {
  return apply_op(ops::LogSoftmax{{axis_of("log_softmax", x, axis)}}, {x})[0];
}

Tensor logsumexp(const TensorArg& x, const std::vector<int>& axes, bool keep_axes) {
  const ReducedAxes over("logsumexp", x, axes);
  return over.restore(apply_op(ops::LogSumExp{{over.merged_axis()}}, {over.merge(as_float(x))})[0],
                      keep_axes);
}

}  // namespace plumb
