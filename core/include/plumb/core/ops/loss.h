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
  static std::optional<IndexInput> indices(const Types& in) { return {{1, in[0].shape[1], "label"}}; }
};

/// (prediction, target) -> (mean loss, its gradient by the prediction)
struct MeanSquaredError {
  static constexpr std::string_view name = "mse";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
};

}  // namespace plumb::ops
