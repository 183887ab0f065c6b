#pragma once

#include "plumb/core/functions.h"
#include "plumb/core/ops/plain_recurrent.h"

namespace plumb {

/// One direction of one layer of PyTorch's RNN, over [N, T, features]. `initial` is [N, hidden], or undefined
/// for zeros. In every precision the state, and its product with weight_hh, are float32.
RecurrentResult plain_recurrent(Nonlinearity nonlinearity, const TensorArg& x,
                                const RecurrentWeights& weights, const Tensor& initial = {},
                                bool reverse = false);

}  // namespace plumb
