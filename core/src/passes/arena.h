#pragma once

#include "plumb/core/plan.h"

namespace plumb {

Arena plan_arena(const Graph& graph, const std::vector<Kernel>& kernels, const Target& target);

}  // namespace plumb
