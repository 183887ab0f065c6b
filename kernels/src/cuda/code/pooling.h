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
  /// Only for max pooling: int32 or uint8. The forward kernel leaves them out if there is no such buffer.
  Buffer winners;
  /// As ops::ReluMaxPool.
  bool relu;
  Buffer bias;
  PoolAxis h, w;
  Divisor channels;
  /// Of `to`.
  int64_t count;
  Epilogue epilogue;
};
extern const Packings<PoolArguments> pool_largest, pool_mean, unpool_largest, unpool_mean;

}  // namespace plumb::cuda
