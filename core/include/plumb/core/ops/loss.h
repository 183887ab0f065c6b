#pragma once

#include "plumb/core/loss.h"
#include "plumb/core/op.h"

// A loss also gives its own gradient, since nearly all the work is shared.

namespace plumb::ops {

/// (logits [..., classes], int64 labels [...], optional weight [classes]) -> (loss, its gradient by the
/// logits, the total weight of the labels that are not ignored, the sum of their losses)
///
/// A label that is neither a class nor ignored makes the loss, and the gradient of its row, NaN.
struct CrossEntropy {
  std::optional<int64_t> ignore_index;
  Reduction reduction;
  double label_smoothing;

  enum Output : uint8_t { total_weight = 2, total_loss };

  /// Whether it is a mean whose divisor depends on the values of the labels.
  bool divides_by_labels(const Types& in) const {
    return reduction == Reduction::mean && (ignore_index || in[2].present());
  }

  static constexpr std::string_view name = "cross_entropy";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::loss; }
  static Layout layout() { return Layout::row_major; }
  InputRule input(int index, const Types& in) const;
  static bool runs_along(int input, int axis, const Types& in) {
    return input == 2 || (input == 0 && axis == in[0].shape.rank() - 1);
  }
};

/// (prediction, target) -> (mean loss, its gradient by the prediction)
struct MeanSquaredError {
  static constexpr std::string_view name = "mse";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::loss; }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int index, const Types& /*in*/) {
    return {index == 0 ? InputRule::activation : InputRule::as_stored};
  }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
