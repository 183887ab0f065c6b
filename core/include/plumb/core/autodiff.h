#pragma once

#include "plumb/core/tensor.h"

namespace plumb {

/// The gradient of the one-value `loss` with respect to each of `sources`: weights, inputs or values in
/// between. It adds the backward pass to the trace, so call it inside compile(). An unused source gets zeros.
Tensors gradients(const Tensor& loss, const Tensors& sources);

}  // namespace plumb
