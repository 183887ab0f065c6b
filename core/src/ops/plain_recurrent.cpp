#include "plumb/core/plain_recurrent.h"

#include <cmath>

#include "check.h"

namespace plumb {
namespace {

/// [N, 1, H] for the first step, and [N, T - 1, H] for the others, in the order of time.
Tensor first_step_and_rest(const Tensor& first, const Tensor& rest, bool reverse) {
  return concat(reverse ? Tensors{rest, first} : Tensors{first, rest}, 1);
}

Tensor without_last_step(const Tensor& sequence, bool reverse) {
  return reverse ? slice(sequence, 1, 1, sequence.shape()[1]) : slice(sequence, 1, 0, -1);
}

}  // namespace

namespace ops {

const PlainRecurrence* PlainRecurrence::of(const Op& op) {
  if (const auto* forward = op.as<PlainRecurrent>()) return forward;
  return op.as<PlainRecurrentGrad>();
}

void PlainRecurrence::reference(Arrays& in, Arrays& out) const {
  const auto finish = [&](double s, int64_t n, int64_t t, int64_t i) {
    const bool is_tanh = nonlinearity == Nonlinearity::tanh;
    if (in.size() <= states) return is_tanh ? std::tanh(s) : s < 0 ? 0 : s;
    const double state = in[states](n, t, i);
    return is_tanh ? s * (1 - state * state) : state <= 0 ? 0 : s;
  };
  const Shape& shape = in[x].shape;
  for (int64_t n = 0; n < shape[0]; ++n) {
    for (int64_t step = 0; step < shape[1]; ++step) {
      const int64_t t = reverse ? shape[1] - 1 - step : step;
      for (int64_t i = 0; i < shape[2]; ++i) {
        double s = in[x](n, t, i);
        for (int64_t j = 0; step > 0 && j < shape[2]; ++j)
          s += in[weight](i, j) * out[0](n, reverse ? t + 1 : t - 1, j);
        out[0](n, t, i) = finish(s, n, t, i);
      }
    }
  }
}

double PlainRecurrence::flops(const Types& in, const Types& /*out*/) {
  return 2.0 * static_cast<double>(in[x].shape[0] * (in[x].shape[1] - 1)) *
         static_cast<double>(in[weight].shape.count());
}

std::string PlainRecurrence::attributes() const {
  return std::string(nonlinearity == Nonlinearity::tanh ? "tanh" : "relu") + (reverse ? ", reverse" : "");
}

InputRule PlainRecurrence::input(int index, const Types& in) {
  if (index != weight) return {InputRule::float32};
  InputRule rule = InputRule::factor(in[weight].shape[1]);
  rule.role = InputRule::float32;
  return rule;
}

Types PlainRecurrent::infer(const Types& in) {
  require_floating(in.at(x), "the input");
  require(in[x].shape.rank() == 3, "the input must be [N, T, hidden]");
  require_type(in.at(weight), {{in[x].shape[2], in[x].shape[2]}, in[x].dtype}, "weight_hh");
  return {in[x]};
}

Tensors PlainRecurrent::gradient(const Backward& backward) const {
  const Tensor& y = backward.outputs[0];
  const Tensor dx = apply_op(PlainRecurrentGrad{{nonlinearity, !reverse}},
                             {backward.gradients[0], transpose(backward.inputs[weight], 0, 1), y})[0];
  if (y.shape()[1] == 1) return {dx, constant(backward.inputs[weight].type(), 0)};
  const Tensor zeros = constant({y.shape().with(1, 1), y.dtype()}, 0);
  const Tensor before = first_step_and_rest(zeros, without_last_step(y, reverse), reverse);
  const int64_t hidden = y.shape()[2];
  return {dx, matmul(transpose(reshape(dx, {-1, hidden}), 0, 1), reshape(before, {-1, hidden}))};
}

Types PlainRecurrentGrad::infer(const Types& in) {
  require_type(in.at(states), in.at(x), "the states");
  return PlainRecurrent::infer(in);
}

}  // namespace ops

RecurrentResult plain_recurrent(Nonlinearity nonlinearity, const TensorArg& x,
                                const RecurrentWeights& weights, const Tensor& initial, bool reverse) {
  require(x.shape().rank() == 3, "plain_recurrent: the input must be [N, T, features], not {}",
          x.type().text());
  require(weights.bias_ih.defined() && weights.bias_hh.type() == weights.bias_ih.type(),
          "plain_recurrent: bias_ih and bias_hh must both be [hidden]");
  Tensor sums = linear(x, weights.weight_ih, weights.bias_ih + weights.bias_hh);
  if (initial.defined()) {
    const Shape state{x.shape()[0], sums.shape()[2]};
    require(initial.shape() == state, "plain_recurrent: the initial state must be {}, not {}", state.text(),
            initial.type().text());
    const Tensor first = unsqueeze(select(sums, 1, reverse ? -1 : 0) + linear(initial, weights.weight_hh), 1);
    sums = x.shape()[1] == 1 ? first : first_step_and_rest(first, without_last_step(sums, !reverse), reverse);
  }
  const Tensor sequence =
      apply_op(ops::PlainRecurrent{{nonlinearity, reverse}}, {sums, weights.weight_hh})[0];
  return {sequence, select(sequence, 1, reverse ? 0 : -1)};
}

}  // namespace plumb
