#pragma once

#include <optional>

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// A float32 sum drifts over more terms than this. Both paths leave wider averages to common_kernel().
constexpr int64_t most_float_terms = 256;

/// Plain loops for what neither path needs to do its own way: every op of movement.h and embedding.h,
/// SumTo with any broadcasting, DrawKey, BeginStep, MeanSquaredError and a wide AvgPool. They apply no
/// epilogue.
std::optional<Kernel> common_kernel(const Node& node, ThreadPool& pool);

}  // namespace plumb::cpu
