#pragma once

#include "cuda/code/operands.h"

namespace plumb::cuda {

/// A block computes one square of this side in one of the products.
constexpr int product_tile = 16;

/// y [batch, m, n] = a [batch, m, k] * b [batch, k, n], once transposed as asked.
struct BatchedMatMulArguments {
  Buffer a, b, y;
  int64_t batch, m, n, k;
  bool transpose_a, transpose_b;
};
extern const Entry<BatchedMatMulArguments> multiply_batches;

}  // namespace plumb::cuda
