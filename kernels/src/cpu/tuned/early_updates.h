#pragma once

#include "plumb/core/graph.h"

namespace plumb::cpu::tuned {

/// Updates weights as soon as their gradients are made and nothing else reads them. Both are then still in
/// the cache, and the next gradients can take the same memory.
Graph update_early(Graph graph);

}  // namespace plumb::cpu::tuned
