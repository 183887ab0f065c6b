#pragma once

#include "cuda/code/operands.h"

namespace plumb::cuda {

/// A block computes one square of this side in one of the products.
constexpr int product_tile = 16;

struct MatrixStrides {
  int64_t batch, row, column;
};

/// y [batch, m, n] = a [batch, m, k] * b [batch, k, n]
struct BatchedMatMulArguments {
  Buffer a, b, y;
  int64_t batch, m, n, k;
  MatrixStrides a_strides, b_strides;
};
extern const Entry<BatchedMatMulArguments> multiply_batches;

}  // namespace plumb::cuda
