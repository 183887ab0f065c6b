#include "plumb/core/ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/movement.h"

namespace plumb {
namespace ops {
namespace {

using Vector = std::vector<double>;
using enum Recurrence::Input;

double logistic(double value) { return 1 / (1 + std::exp(-value)); }

/// Everything about one time step of one row.
struct CellStep {
  int64_t time;
  Vector input, h_before, c_before;
  /// The recurrent half of the gates, then the gates after their activations.
  Vector from_hidden{}, gates{};
  Vector h{}, c{};
};

Vector affine(Array& weight, Array& bias, const Vector& operand) {
  Vector result = bias.values;
  for (int64_t i = 0; i < weight.shape[0]; ++i) {
    for (int64_t j = 0; j < std::ssize(operand); ++j) result[i] += weight(i, j) * operand[j];
  }
  return result;
}

/// Adds to the gradients of the weight and the bias, and returns the operand's.
Vector affine_gradient(Array& weight, const Vector& operand, const Vector& dresult, Array& dweight,
                       Array& dbias) {
  Vector doperand(operand.size());
  for (int64_t i = 0; i < weight.shape[0]; ++i) {
    dbias(i) += dresult[i];
    for (int64_t j = 0; j < std::ssize(operand); ++j) {
      dweight(i, j) += dresult[i] * operand[j];
      doperand[j] += dresult[i] * weight(i, j);
    }
  }
  return doperand;
}

void advance(Cell cell, Arrays& in, CellStep& step) {
  const size_t hidden = step.h_before.size();
  step.from_hidden = affine(in[weight_hh], in[bias_hh], step.h_before);
  step.gates = affine(in[weight_ih], in[bias_ih], step.input);
  step.h = step.c = Vector(hidden);
  for (size_t j = 0; j < hidden; ++j) {
    const auto gate = [&](size_t index) -> double& { return step.gates[index * hidden + j]; };
    const auto recurrent = [&](size_t index) { return step.from_hidden[index * hidden + j]; };
    gate(0) = logistic(gate(0) + recurrent(0));
    gate(1) = logistic(gate(1) + recurrent(1));
    if (cell == Cell::lstm) {
      gate(2) = std::tanh(gate(2) + recurrent(2));
      gate(3) = logistic(gate(3) + recurrent(3));
      step.c[j] = gate(1) * step.c_before[j] + gate(0) * gate(2);
      step.h[j] = gate(3) * std::tanh(step.c[j]);
    } else {
      gate(2) = std::tanh(gate(2) + gate(0) * recurrent(2));
      step.h[j] = (1 - gate(1)) * gate(2) + gate(1) * step.h_before[j];
    }
  }
}

/// Row `n` of an optional [N, H] operand, or zeros.
Vector state_of(Arrays& in, Recurrence::Input state, int64_t n) {
  const int64_t hidden = in[weight_hh].shape[1];
  return in[state].present() ? Vector(&in[state](n, 0), &in[state](n, 0) + hidden) : Vector(hidden);
}

void set_row(Array& state, int64_t n, const Vector& values) { std::ranges::copy(values, &state(n, 0)); }

std::vector<CellStep> run_row(const Recurrence& op, Arrays& in, int64_t n) {
  const int64_t length = in[lengths].present() ? static_cast<int64_t>(in[lengths](n)) : in[x].shape[1];
  std::vector<CellStep> steps;
  for (int64_t taken = 0; taken < length; ++taken) {
    const int64_t time = op.reverse ? length - 1 - taken : taken;
    const double* input = &in[x](n, time, 0);
    CellStep step{time, Vector(input, input + in[x].shape[2]),
                  steps.empty() ? state_of(in, initial_h, n) : steps.back().h,
                  steps.empty() ? state_of(in, initial_c, n) : steps.back().c};
    advance(op.cell, in, step);
    steps.push_back(std::move(step));
  }
  return steps;
}

/// The gradients of the gates' input and recurrent halves. `dh` and `dc` become what passes straight back.
std::pair<Vector, Vector> retreat(Cell cell, const CellStep& step, Vector& dh, Vector& dc) {
  const size_t hidden = dh.size();
  Vector dinput(step.gates.size());
  Vector dhidden(step.gates.size());
  for (size_t j = 0; j < hidden; ++j) {
    const auto gate = [&](size_t index) { return step.gates[index * hidden + j]; };
    const auto set = [&](size_t index, double value) {
      dinput[index * hidden + j] = dhidden[index * hidden + j] = value;
    };
    if (cell == Cell::lstm) {
      const double squashed = std::tanh(step.c[j]);
      dc[j] += dh[j] * gate(3) * (1 - squashed * squashed);
      set(0, dc[j] * gate(2) * gate(0) * (1 - gate(0)));
      set(1, dc[j] * step.c_before[j] * gate(1) * (1 - gate(1)));
      set(2, dc[j] * gate(0) * (1 - gate(2) * gate(2)));
      set(3, dh[j] * squashed * gate(3) * (1 - gate(3)));
      dc[j] *= gate(1);
      dh[j] = 0;
    } else {
      const double dcandidate = dh[j] * (1 - gate(1)) * (1 - gate(2) * gate(2));
      set(0, dcandidate * step.from_hidden[2 * hidden + j] * gate(0) * (1 - gate(0)));
      set(1, dh[j] * (step.h_before[j] - gate(2)) * gate(1) * (1 - gate(1)));
      set(2, dcandidate);
      dhidden[2 * hidden + j] *= gate(0);
      dh[j] *= gate(1);
    }
  }
  return {dinput, dhidden};
}

double product_flops(const Types& in, Recurrence::Input weight) {
  return 2.0 * static_cast<double>(in[x].shape[0] * in[x].shape[1]) *
         static_cast<double>(in[weight].shape.count());
}

}  // namespace

std::string Recurrence::attributes() const {
  return std::string(cell == Cell::lstm ? "lstm" : "gru") + (reverse ? ", reverse" : "");
}

InputRule Recurrence::input(int index, const Types& in) {
  if (index == lengths) return InputRule::indices(in[x].shape[1] + 1, "length");
  if (index == weight_ih || index == weight_hh) return InputRule::factor(in[index].shape[1]);
  if (index == initial_c || index == d_last_c) return {InputRule::float32};
  return {index == reserve ? InputRule::as_stored : InputRule::activation};
}

Types Recurrent::infer(const Types& in) const {
  require_floating(in.at(x), "the input");
  require(in[x].shape.rank() == 3, "the input must be [N, T, features]");
  const DType dtype = in[x].dtype;
  const int64_t rows = in[x].shape[0];
  const int64_t time = in[x].shape[1];
  const int64_t hidden = in.at(weight_hh).shape[-1];
  const int64_t gates = gate_count(cell) * hidden;
  require_type(in[weight_ih], {{gates, in[x].shape[2]}, dtype}, "weight_ih");
  require_type(in[weight_hh], {{gates, hidden}, dtype}, "weight_hh");
  require_type(in.at(bias_ih), {{gates}, dtype}, "bias_ih");
  require_type(in.at(bias_hh), {{gates}, dtype}, "bias_hh");
  require_optional(in.at(lengths), {{rows}, DType::int64}, "the lengths");
  const TensorType state{{rows, hidden}, dtype};
  require_optional(in[initial_h], state, "the initial h");
  require(cell == Cell::lstm || !in[initial_c].present(), "a GRU's state has no c");
  require(cell == Cell::gru || in[initial_h].present() == in[initial_c].present(),
          "an LSTM's state has both h and c");
  require_optional(widened(in[initial_c]), widened(state), "the initial c");
  Types results{{{rows, time, hidden}, dtype}, state, {{rows, time, gates + 2 * hidden}, dtype}};
  if (in[initial_c].present()) results.push_back(in[initial_c]);
  return results;
}

void Recurrent::reference(Arrays& in, Arrays& out) const {
  for (int64_t n = 0; n < in[x].shape[0]; ++n) {
    const std::vector<CellStep> steps = run_row(*this, in, n);
    for (const CellStep& step : steps) std::ranges::copy(step.h, &out[0](n, step.time, 0));
    set_row(out[1], n, steps.empty() ? state_of(in, initial_h, n) : steps.back().h);
    if (in[initial_c].present())
      set_row(out[last_c], n, steps.empty() ? state_of(in, initial_c, n) : steps.back().c);
  }
}

Tensors Recurrent::gradient(const Backward& backward) const {
  Tensors operands = backward.inputs;
  operands.insert(operands.end(), {backward.outputs[2], backward.gradients[0], backward.gradients[1]});
  operands.push_back(operands[initial_c].defined() ? backward.gradients[last_c] : Tensor());
  return apply_op(RecurrentGrad{*this}, operands);
}

double Recurrent::flops(const Types& in, const Types& /*out*/) {
  return product_flops(in, weight_ih) + product_flops(in, weight_hh);
}

Types RecurrentGrad::infer(const Types& in) const {
  const Types forward = Recurrent{*this}.infer(in);
  require_type(in.at(reserve), forward[2], "the reserve");
  require_optional(in.at(d_sequence), forward[0], "the sequence's gradient");
  require_optional(in.at(d_last), forward[1], "the last state's gradient");
  require_optional(in.at(d_last_c), in[initial_c], "the last c's gradient");
  Types results(in.begin(), in.begin() + lengths);
  while (!results.back().present()) results.pop_back();
  return results;
}

void RecurrentGrad::reference(Arrays& in, Arrays& out) const {
  const int64_t hidden = in[weight_hh].shape[1];
  for (int64_t n = 0; n < in[x].shape[0]; ++n) {
    Vector dh = state_of(in, d_last, n);
    Vector dc = state_of(in, d_last_c, n);
    for (std::vector<CellStep> steps = run_row(*this, in, n); !steps.empty(); steps.pop_back()) {
      const CellStep& step = steps.back();
      for (int64_t j = 0; in[d_sequence].present() && j < hidden; ++j)
        dh[j] += in[d_sequence](n, step.time, j);
      const auto [dinput, dhidden] = retreat(cell, step, dh, dc);
      const Vector dx = affine_gradient(in[weight_ih], step.input, dinput, out[weight_ih], out[bias_ih]);
      const Vector back =
          affine_gradient(in[weight_hh], step.h_before, dhidden, out[weight_hh], out[bias_hh]);
      for (int64_t j = 0; j < std::ssize(dx); ++j) out[x](n, step.time, j) = dx[j];
      for (int64_t j = 0; j < hidden; ++j) dh[j] += back[j];
    }
    if (in[initial_h].present()) set_row(out[initial_h], n, dh);
    if (in[initial_c].present()) set_row(out[initial_c], n, dc);
  }
}

double RecurrentGrad::flops(const Types& in, const Types& out) {
  return (out[x].present() ? 2 : 1) * product_flops(in, weight_ih) + 2 * product_flops(in, weight_hh);
}

}  // namespace ops

RecurrentResult recurrent(Cell cell, const TensorArg& x, const RecurrentWeights& weights,
                          const Tensor& lengths, bool reverse) {
  const Tensors results =
      apply_op(ops::Recurrent{{cell, reverse}},
               {x, weights.weight_ih, weights.weight_hh, weights.bias_ih, weights.bias_hh, {}, {}, lengths});
  return {results[0], results[1]};
}

OutputAndState recurrent_from(Cell cell, const TensorArg& x, const RecurrentState& initial,
                              const RecurrentWeights& weights, const Tensor& lengths, bool reverse) {
  require(x.shape().rank() == 3, "recurrent_from: the input must be [N, T, features], not {}",
          x.type().text());
  require(weights.weight_hh.shape().rank() == 2, "recurrent_from: weight_hh must be a matrix, not {}",
          weights.weight_hh.type().text());
  const auto start = [&](const Tensor& state) {
    if (!state.defined()) return constant({{x.shape()[0], weights.weight_hh.shape()[1]}, x.dtype()}, 0);
    // A view keeps these values for the gradient, even if the step first assigns the last state to the
    // tensor.
    return apply_op(ops::Reshape{state.shape()}, {state})[0];
  };
  const Tensor h = start(initial.h);
  const Tensor c = cell == Cell::lstm ? start(initial.c) : initial.c;
  const Tensors results =
      apply_op(ops::Recurrent{{cell, reverse}},
               {x, weights.weight_ih, weights.weight_hh, weights.bias_ih, weights.bias_hh, h, c, lengths});
  return {results[0], {results[1], c.defined() ? results[ops::Recurrent::last_c] : Tensor()}};
}

}  // namespace plumb
