#pragma once

#include <cstdint>

namespace plumb {

/// What one step of an ops::PlainRecurrence reads and writes after its product. A GPU's kernel takes it too.
struct PlainStep {
  /// [N, H], or null at the first step.
  const float* products;
  /// The step's values in the op's operands, whose rows are `stride` apart. Only the gradient has `states`.
  const float *x, *states;
  float* y;
  /// [N, H]: y again, for the next product.
  float* carried;
  int64_t rows, hidden, stride;
  bool is_relu;
};

}  // namespace plumb
