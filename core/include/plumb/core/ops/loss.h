#pragma once

#include "plumb/core/op.h"

// A loss also gives its own gradient, since nearly all the work is shared.

namespace plumb::ops {

/// (logits [N, classes], int64 labels [N]) -> (mean loss, its gradient by the logits)
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::loss; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) {
    return index == 0 ? InputRule{InputRule::activation} : InputRule::indices(in[0].shape[1], "label");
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
