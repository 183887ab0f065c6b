#pragma once

#include <string>

#include "cpu/common/conversions.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// The loops of a softmax that each path has its own way to vectorise.
struct SoftmaxLoops {
  /// It may pass over a NaN.
  float (*largest)(const float* x, int64_t count);
  void (*exponentiate)(float* x, int64_t count);
  float (*sum)(const float* x, int64_t count);
};

/// For a node of ops::CrossEntropy. Given conversions, its logits may be bfloat16, and then so is their
/// gradient, if it is read.
Kernel cross_entropy_kernel(std::string name, const Node& node, ThreadPool& pool, const SoftmaxLoops& loops,
                            const Conversions& conversions = {});

}  // namespace plumb::cpu
