#pragma once

#include "plumb/core/random.h"
#include "plumb/core/tensor.h"

namespace plumb {

/// How the weights of Linear and Conv2d start. Other layers always start as PyTorch's do.
///
/// With `in` and `out` the weight's fans as PyTorch counts them, `pytorch` draws weight and bias uniformly
/// within 1 / sqrt(in). The others zero the bias, and draw the weight with variance 2 / (in + out) (Glorot),
/// 2 / in (He) or 1 / in (LeCun). No normal distribution is truncated.
enum class Init : uint8_t { pytorch, glorot_uniform, glorot_normal, he_uniform, he_normal, lecun_normal };

/// These take one number from `random`, whatever the size.
Tensor random_uniform(const Shape& shape, double bound, Random& random = default_random());
Tensor random_normal(const Shape& shape, double deviation = 1, Random& random = default_random());

/// `shape` is [out, in] or [out, in, height, width].
Tensor initial_weight(const Shape& shape, Init init, Random& random);
/// The [out] bias that goes with such a weight.
Tensor initial_bias(const Shape& weight_shape, Init init, Random& random);

}  // namespace plumb
