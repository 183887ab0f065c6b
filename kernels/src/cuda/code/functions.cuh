#pragma once

#include "cuda/code/instructions.cuh"
#include "plumb/core/ops/elementwise_definitions.h"

namespace plumb::cuda {

/// What a GPU computes the elementwise functions with.
struct GpuMath : ops::StandardMath<float> {
  /// A correctly rounded division would take as long as all the rest.
  __device__ static float sigmoid(float x) { return quick_reciprocal(1 + std::exp(-x)); }
};

}  // namespace plumb::cuda
