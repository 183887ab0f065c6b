#pragma once

#include "plumb/core/ops/along_axis.h"

namespace plumb::ops {

/// (x) -> y. As in PyTorch, a line that is all -inf gives NaN.
struct Softmax : AlongAxis {
  static constexpr std::string_view name = "softmax";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static Rounding rounding() { return Rounding::widen; }
};

/// (x) -> y
struct LogSoftmax : AlongAxis {
  static constexpr std::string_view name = "log_softmax";
  static Types infer(const Types& in) { return Softmax::infer(in); }
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static Rounding rounding() { return Rounding::widen; }
};

/// (dy, y) -> dx, for either of those.
struct SoftmaxGrad : AlongAxis {
  bool logarithm;

  static constexpr std::string_view name = "softmax_grad";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const { return AlongAxis::attributes() + (logarithm ? ", log" : ""); }
  static Rounding rounding() { return Rounding::widen; }
};

/// (x) -> y, with size 1 on the axis.
struct LogSumExp : AlongAxis {
  static constexpr std::string_view name = "logsumexp";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static Rounding rounding() { return Rounding::widen; }
};

}  // namespace plumb::ops
