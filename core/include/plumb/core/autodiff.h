#pragma once

#include "plumb/core/tensor.h"

namespace plumb {

/// The gradient of the one-value `loss` with respect to each of `sources`: weights, inputs or values in
/// between. It adds the backward pass to the trace, so call it inside compile(). An unused source gets zeros.
/// A scalar `scale` multiplies them all, from the start of the backward pass.
Tensors gradients(const TensorArg& loss, const Tensors& sources, const Tensor& scale = {});

/// Likewise, but a source that no gradient reaches gets an undefined tensor, as with allow_unused.
Tensors gradients_if_used(const TensorArg& loss, const Tensors& sources, const Tensor& scale = {});

}  // namespace plumb
