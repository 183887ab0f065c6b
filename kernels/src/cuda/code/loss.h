#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/tiling.h"

// An output whose `data` is null is not written.

namespace plumb::cuda {

/// As ops::CrossEntropy. One block does it all. Several need weigh_labels first, and the last of them to end
/// adds up their losses.
struct CrossEntropyArguments {
  Buffer logits, weight;
  const int64_t* labels;
  bool ignores;
  int64_t ignore_index;
  bool averages;
  float smoothing;
  /// Either `row_losses` or `loss`.
  Buffer row_losses, loss;
  Buffer gradient, total_weight, total_loss;
  RowTiling tiling;
  /// The blocks of weigh_labels, or 0 if it did not run.
  int weighing_blocks;
  /// A value from each block of either kernel.
  double *block_weights, *block_losses;
  unsigned* ended_blocks;
};
extern const Entry<CrossEntropyArguments> weigh_labels;
extern const Packings<CrossEntropyArguments> cross_entropy_rows;

/// Block b writes its share of the mean loss to `shares[b]`.
struct SquaredErrorArguments {
  Buffer prediction, target, gradient;
  int64_t count;
  Buffer shares{};
};
extern const Packings<SquaredErrorArguments> squared_errors;

}  // namespace plumb::cuda
