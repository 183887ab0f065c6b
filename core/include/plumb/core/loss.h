#pragma once

#include <optional>

#include "plumb/core/tensor.h"

namespace plumb {

enum class Reduction : uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  /// [classes]. It gets no gradient.
  Tensor weight{};
  /// A place with this label has no loss and no gradient. With std::nullopt every label must be a class.
  std::optional<int64_t> ignore_index = -100;
  /// The mean divides by the total weight of the labels that are not ignored. If all are, it is NaN and its
  /// gradient is 0. With `none` the result has the shape of the labels.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// From logits [N, classes, ...] and int64 labels [N, ...], or from logits [classes] and one label. The
/// logits are not copied if the classes are innermost in memory, as in images and in transpose([N, T,
/// classes], 1, 2).
Tensor cross_entropy(const TensorArg& logits, const Tensor& labels);

/// cross_entropy with these options. A function with an optional argument could not be passed as a loss.
class CrossEntropyLoss {
 public:
  explicit CrossEntropyLoss(CrossEntropyOptions options = {}) : options_(std::move(options)) {}

  Tensor operator()(const TensorArg& logits, const Tensor& labels) const;

 private:
  CrossEntropyOptions options_;
};

// Means over all values. The shapes must be equal.
Tensor mse(const TensorArg& prediction, const Tensor& target);
Tensor l1_loss(const TensorArg& prediction, const Tensor& target);
Tensor binary_cross_entropy_with_logits(const TensorArg& logits, const Tensor& target);

}  // namespace plumb
