#pragma once

#include <optional>

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// Plain loops for what neither path needs to do its own way: every op of movement.h and embedding.h, Binary
/// and SumTo with any broadcasting, DrawKey, BeginStep and MeanSquaredError. They apply no epilogue.
std::optional<Kernel> common_kernel(const Node& node, ThreadPool& pool);

}  // namespace plumb::cpu
