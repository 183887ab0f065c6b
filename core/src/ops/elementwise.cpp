#include "plumb/core/ops/elementwise.h"

#include <cmath>
#include <numbers>

#include "check.h"
#include "indexing.h"
#include "plumb/core/attention.h"
#include "plumb/core/functions.h"
#include "plumb/core/precision.h"

namespace plumb {
namespace {

using ops::Binary;
using ops::Unary;

Tensor unary(Unary::Kind kind, const Tensor& x) { return apply_op(Unary{kind}, {x})[0]; }
Tensor binary(Binary::Kind kind, const Tensor& a, const Tensor& b) {
  return apply_op(Binary{kind}, {a, b})[0];
}

Tensor scalar_like(const Tensor& tensor, double value) {
  require(is_floating(tensor.dtype()) || value == std::trunc(value), "{} cannot be combined with {}",
          tensor.type().text(), value);
  return constant({{}, tensor.dtype()}, value);
}

double evaluate(Unary::Kind kind, double x) {
  switch (kind) {
    case Unary::relu:
      return x < 0 ? 0 : x;
    case Unary::tanh:
      return std::tanh(x);
    case Unary::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Unary::exp:
      return std::exp(x);
    case Unary::log:
      return std::log(x);
    case Unary::sqrt:
      return std::sqrt(x);
    case Unary::softplus:
      return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x));
    case Unary::erf:
      return std::erf(x);
    case Unary::sin:
      return std::sin(x);
    case Unary::cos:
      return std::cos(x);
    case Unary::negate:
      break;
  }
  return -x;
}

double evaluate(Binary::Kind kind, double a, double b) {
  switch (kind) {
    case Binary::add:
      return a + b;
    case Binary::subtract:
      return a - b;
    case Binary::multiply:
      return a * b;
    case Binary::divide:
      return a / b;
    case Binary::relu_grad:
      return b <= 0 ? 0 : a;
    case Binary::tanh_grad:
      return a * (1 - b * b);
    case Binary::power:
      return std::pow(a, b);
    case Binary::greater:
      return a > b ? 1 : 0;
    case Binary::at_least:
      return a >= b ? 1 : 0;
    case Binary::sigmoid_grad:
      break;
  }
  return a * b * (1 - b);
}

Tensor bound_for(const Tensor& x, double value) {
  return is_floating(x.dtype()) ? scalar_like(x, value) : constant({{}, DType::float32}, value);
}

}  // namespace

Types Unary::infer(const Types& in) {
  require_floating(in.at(0), "the operand");
  return in;
}

void Unary::reference(Arrays& in, Arrays& out) const {
  for (size_t i = 0; i < in[0].values.size(); ++i) out[0].values[i] = evaluate(kind, in[0].values[i]);
}

Tensors Unary::gradient(const Backward& backward) const {
  const Tensor& dy = backward.gradients[0];
  const Tensor& x = backward.inputs[0];
  const Tensor& y = backward.outputs[0];
  switch (kind) {
    case relu:
      return {binary(Binary::relu_grad, dy, y)};
    case tanh:
      return {binary(Binary::tanh_grad, dy, y)};
    case sigmoid:
      return {binary(Binary::sigmoid_grad, dy, y)};
    case exp:
      return {dy * y};
    case log:
      return {dy / x};
    case sqrt:
      return {dy / (y * 2)};
    case softplus:
      return {dy * plumb::sigmoid(x)};
    case erf:
      return {dy * plumb::exp(-x * x) * (2 * std::numbers::inv_sqrtpi)};
    case sin:
      return {dy * plumb::cos(x)};
    case cos:
      return {-dy * plumb::sin(x)};
    case negate:
      break;
  }
  return {-dy};
}

std::string Unary::attributes() const {
  return std::array{"relu",   "tanh",     "sigmoid", "exp", "log", "sqrt",
                    "negate", "softplus", "erf",     "sin", "cos"}[kind];
}

Types Binary::infer(const Types& in) const {
  require(in.at(0).present() && in[0].dtype == in.at(1).dtype,
          "the operands must have the same element type");
  // Counters are the only integers that need arithmetic.
  if (kind != add || in[0].dtype != DType::int64) require_floating(in[0], "the operands");
  return {{broadcast_shapes(in[0].shape, in[1].shape), in[0].dtype}};
}

void Binary::reference(Arrays& in, Arrays& out) const {
  const Shape::Index a = in[0].strides_within(out[0].shape);
  const Shape::Index b = in[1].strides_within(out[0].shape);
  for_each_index(out[0].shape, [&](const Shape::Index& index) {
    out[0].values[offset_of(index, out[0].strides)] =
        evaluate(kind, in[0].values[offset_of(index, a)], in[1].values[offset_of(index, b)]);
  });
}

Tensors Binary::gradient(const Backward& backward) const {
  const Tensor& a = backward.inputs[0];
  const Tensor& b = backward.inputs[1];
  const Tensor& dy = backward.gradients[0];
  const auto reduced = [&](const Tensor& da, const Tensor& db) {
    return Tensors{sum_to(da, a.shape()), sum_to(db, b.shape())};
  };
  switch (kind) {
    case add:
      return reduced(dy, dy);
    case subtract:
      return reduced(dy, -dy);
    case multiply:
      return reduced(dy * b, dy * a);
    case divide:
      return reduced(dy / b, -(dy * backward.outputs[0]) / b);
    case relu_grad:
      return {sum_to(binary(relu_grad, dy, b), a.shape())};
    case tanh_grad:
      return reduced(binary(tanh_grad, dy, b), dy * a * b * -2);
    case sigmoid_grad:
      return reduced(binary(sigmoid_grad, dy, b), dy * a * (1 - 2 * b));
    case power:
      return reduced(dy * b * binary(power, a, b - 1), dy * backward.outputs[0] * log(a));
    case greater:
    case at_least:
      break;
  }
  return {Tensor()};
}

InputRule Binary::input(int index, const Types& in) const {
  if (!is_floating(in[index].dtype)) return InputRule::counter();
  const bool is_positive = kind == power || (kind == divide && index == 1);
  return is_positive ? InputRule::positive(InputRule::activation) : InputRule{InputRule::activation};
}

std::string Binary::attributes() const {
  return std::array{"add",       "subtract",     "multiply", "divide",  "relu_grad",
                    "tanh_grad", "sigmoid_grad", "power",    "greater", "at_least"}[kind];
}

Types ops::SumTo::infer(const Types& in) const {
  require_floating(in.at(0), "the operand");
  require(broadcast_shapes(shape, in[0].shape) == in[0].shape, "it cannot be summed to {}", shape.text());
  return {{shape, in[0].dtype}};
}

void ops::SumTo::reference(Arrays& in, Arrays& out) {
  const Shape::Index strides = out[0].strides_within(in[0].shape);
  for_each_index(in[0].shape, [&](const Shape::Index& index) {
    out[0].values[offset_of(index, strides)] += in[0].values[offset_of(index, in[0].strides)];
  });
}

Tensors ops::SumTo::gradient(const Backward& backward) {
  return {broadcast_to(backward.gradients[0], backward.inputs[0].shape())};
}

Tensor operator+(const TensorArg& a, const Tensor& b) { return binary(Binary::add, a, b); }
Tensor operator-(const TensorArg& a, const Tensor& b) { return binary(Binary::subtract, a, b); }
Tensor operator*(const TensorArg& a, const Tensor& b) { return binary(Binary::multiply, a, b); }
Tensor operator/(const TensorArg& a, const Tensor& b) { return binary(Binary::divide, a, b); }
Tensor operator+(const TensorArg& a, double b) { return a + scalar_like(a, b); }
Tensor operator-(const TensorArg& a, double b) { return a - scalar_like(a, b); }
Tensor operator*(const TensorArg& a, double b) { return a * scalar_like(a, b); }
Tensor operator/(const TensorArg& a, double b) { return a / scalar_like(a, b); }
Tensor operator+(double a, const TensorArg& b) { return scalar_like(b, a) + b; }
Tensor operator-(double a, const TensorArg& b) { return scalar_like(b, a) - b; }
Tensor operator*(double a, const TensorArg& b) { return scalar_like(b, a) * b; }
Tensor operator/(double a, const TensorArg& b) { return scalar_like(b, a) / b; }
Tensor operator-(const TensorArg& x) { return unary(Unary::negate, x); }
Tensor relu(const TensorArg& x) { return unary(Unary::relu, x); }
Tensor tanh(const TensorArg& x) { return unary(Unary::tanh, x); }
Tensor sigmoid(const TensorArg& x) { return unary(Unary::sigmoid, x); }
Tensor exp(const TensorArg& x) { return unary(Unary::exp, x); }
Tensor log(const TensorArg& x) { return unary(Unary::log, x); }
Tensor sqrt(const TensorArg& x) { return unary(Unary::sqrt, x); }
Tensor softplus(const TensorArg& x) { return unary(Unary::softplus, x); }
Tensor erf(const TensorArg& x) { return unary(Unary::erf, x); }
Tensor sin(const TensorArg& x) { return unary(Unary::sin, x); }
Tensor cos(const TensorArg& x) { return unary(Unary::cos, x); }

Tensor pow(const TensorArg& x, double exponent) {
  // The general rule's gradient would be NaN at 0.
  if (exponent == 0) return constant(widened(x.type()), 1);
  return exponent == 2 ? square(x) : binary(Binary::power, x, scalar_like(x, exponent));
}

Tensor operator>(const TensorArg& a, const Tensor& b) {
  return binary(Binary::greater, as_float(a), as_float(b));
}
Tensor operator<(const TensorArg& a, const Tensor& b) { return b > a; }
Tensor operator>=(const TensorArg& a, const Tensor& b) {
  return binary(Binary::at_least, as_float(a), as_float(b));
}
Tensor operator<=(const TensorArg& a, const Tensor& b) { return b >= a; }
Tensor operator>(const TensorArg& a, double b) { return a > bound_for(a, b); }
Tensor operator<(const TensorArg& a, double b) { return a < bound_for(a, b); }
Tensor operator>=(const TensorArg& a, double b) { return a >= bound_for(a, b); }
Tensor operator<=(const TensorArg& a, double b) { return a <= bound_for(a, b); }

Tensor sum_to(const TensorArg& x, const Shape& shape) {
  if (x.is_traced() && x.shape() == shape) return x;
  return apply_op(ops::SumTo{shape}, {x})[0];
}

}  // namespace plumb
