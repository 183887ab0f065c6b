#pragma once

#include <optional>

#include "plumb/core/tensor.h"

// For adding up the losses of several batches, when a cross_entropy's mean is not over the rows. Call these
// inside a trace.

namespace plumb {

/// What a batch counts for: the total weight of the labels of every such mean that `loss` is made from.
/// Undefined if there is none, and the batch then counts by its rows.
Tensor weight_of_loss(const Tensor& loss);
/// Their product, which is 0 where the weight is, though the loss is then NaN.
Tensor weighted_loss(const Tensor& loss, const Tensor& weight);
/// The ignore_index of the last cross_entropy so far.
std::optional<int64_t> ignored_label();

}  // namespace plumb
