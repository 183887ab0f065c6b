#pragma once

#include "plumb/core/op.h"

// Only the loop over time of a recurrent layer that has no gates. The products with its input, and those for
// the weights' gradients, are ordinary ones over the whole sequence.

namespace plumb {

enum class Nonlinearity : uint8_t { tanh, relu };

namespace ops {

/// At each step, in order, the sum s is x[t] + y[the step before] * transpose(weight), or x[t] at the first.
struct PlainRecurrence {
  Nonlinearity nonlinearity;
  /// Whether the steps go from the last time to the first.
  bool reverse;

  enum Input : uint8_t { x, weight, states };

  /// Null for any other op than the two below.
  static const PlainRecurrence* of(const Op& op);

  void reference(Arrays& in, Arrays& out) const;
  static double flops(const Types& in, const Types& out);
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& in);
};

/// (x [N, T, H], weight [H, H]) -> y, where y[t] is the nonlinearity of s
struct PlainRecurrent : PlainRecurrence {
  static constexpr std::string_view name = "plain_recurrent";
  static Types infer(const Types& in);
  Tensors gradient(const Backward& backward) const;
};

/// (x, weight, states [N, T, H]) -> y, where y[t] is s times the nonlinearity's slope where it gave
/// states[t]. With the states' gradient, the transposed weight and the other direction, that is the gradient
/// of x.
struct PlainRecurrentGrad : PlainRecurrence {
  static constexpr std::string_view name = "plain_recurrent_grad";
  static Types infer(const Types& in);
};

}  // namespace ops
}  // namespace plumb
