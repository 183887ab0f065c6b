#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

struct PoolAxis {
  Divisor input, output, stride;
  int kernel, padding;
};

/// A thread makes one pack of channels of one pixel of `to`, so the gradients gather and need no atomics.
struct PoolArguments {
  Buffer from, to;
  /// Only for max pooling, where the forward kernel leaves them out if this is null.
  int32_t* winners;
  PoolAxis h, w;
  Divisor channels;
  /// Of `to`.
  int64_t count;
  Finish finish;
};
extern const Widths<PoolArguments> pool_largest, pool_mean, unpool_largest, unpool_mean;

}  // namespace plumb::cuda
