#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/tiling.h"

// Block b writes its share of the mean loss to `shares[b]`. A `gradient` whose `data` is null is not written.

namespace plumb::cuda {

/// A label that is out of range makes the loss, and the gradient of its row, NaN.
struct CrossEntropyArguments {
  Buffer logits;
  const int64_t* labels;
  Buffer gradient;
  RowTiling tiling;
  Buffer shares{};
};
extern const Packings<CrossEntropyArguments> cross_entropy_rows;

struct SquaredErrorArguments {
  Buffer prediction, target, gradient;
  int64_t count;
  Buffer shares{};
};
extern const Packings<SquaredErrorArguments> squared_errors;

}  // namespace plumb::cuda
