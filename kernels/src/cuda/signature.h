#pragma once

#include <string>

#include "plumb/core/graph.h"

namespace plumb::cuda {

/// Everything that a node's kernels depend on, and nothing of its place in a graph.
std::string signature_of(const Node& node);

}  // namespace plumb::cuda
