#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (x) -> y
struct Unary {
  enum Kind : uint8_t { relu, tanh, sigmoid, exp, log, sqrt, negate, softplus, erf, sin, cos };
  Kind kind;

  static constexpr std::string_view name = "unary";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::same_order; }
  InputRule input(int /*index*/, const Types& /*in*/) const {
    return kind == log || kind == sqrt ? InputRule::positive(InputRule::activation)
                                       : InputRule{InputRule::activation};
  }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (a, b) -> y, with broadcasting. The `_grad` kinds take the gradient and the value of an activation's
/// result. Comparisons give 1 or 0. Only `add` also takes int64.
struct Binary {
  enum Kind : uint8_t {
    add,
    subtract,
    multiply,
    divide,
    relu_grad,
    tanh_grad,
    sigmoid_grad,
    power,
    greater,
    at_least
  };
  Kind kind;

  static constexpr std::string_view name = "binary";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  InputRule input(int index, const Types& in) const;
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (x) -> y: sums over the axes along which `shape` broadcasts to x's.
struct SumTo {
  Shape shape;

  static constexpr std::string_view name = "sum_to";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::widen; }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
