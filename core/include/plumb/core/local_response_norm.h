#pragma once

#include "plumb/core/tensor.h"

namespace plumb {

struct LocalResponseOptions {
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};

/// On [N, C, ...] with three axes or more: x / (k + alpha * m)^beta, where m is the mean square of the `size`
/// channels around each one. Channels past the ends count as zeros.
Tensor local_response_norm(const TensorArg& x, int64_t size, const LocalResponseOptions& options = {});

}  // namespace plumb
