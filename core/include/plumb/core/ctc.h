#pragma once

#include "plumb/core/loss.h"

namespace plumb {

struct CtcOptions {
  int64_t blank = 0;
  /// The mean first divides each row's loss by its target's length, or by 1 if that is 0.
  Reduction reduction = Reduction::mean;
  /// A row that has too few frames for its target then has no loss and no gradient, instead of inf and NaN.
  bool zero_infinity = false;
};

/// Connectionist temporal classification, from `log_probs` [T, N, classes] and int64 `targets` [N, S], which
/// are padded with any class or with -1. The lengths are int64 [N]. As in PyTorch, the gradient is right only
/// if `log_probs` come from a log_softmax over the classes.
Tensor ctc_loss(const TensorArg& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace plumb
