#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"
#include "plumb/core/ops/resample_axis.h"

namespace plumb::cuda {

/// A thread makes one pack of channels of one pixel of `to`, so the gradients gather and need no atomics.
struct ResampleArguments {
  Buffer from, to;
  /// Only for max pooling. The forward kernel leaves them out if this is null.
  int32_t* winners;
  ResampleAxis h, w;
  /// Of `to`.
  Divisor height, width, channels;
  int64_t count;
};
extern const Packings<ResampleArguments> resample_forward, resample_backward, adapt_largest, unadapt_largest;

}  // namespace plumb::cuda
