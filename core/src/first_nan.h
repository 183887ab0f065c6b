#pragma once

#include "plumb/core/compile.h"

namespace plumb {

/// Runs a graph's launches one at a time, as Step::find_nan() says.
std::optional<NanSource> first_nan(Device& device, const Graph& graph, const std::vector<Launch>& launches);

}  // namespace plumb
