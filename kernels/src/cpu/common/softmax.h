#pragma once

#include <functional>
#include <optional>

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu::common {

/// Replaces each of `count` values by its exponential.
using Exponentiate = std::function<void(float* values, int64_t count)>;

/// For the ops of ops/softmax.h, with a path's own exponentials.
std::optional<Kernel> softmax_kernel_with(const Exponentiate& exponentiate, const Node& node,
                                          ThreadPool& pool);

}  // namespace plumb::cpu::common
