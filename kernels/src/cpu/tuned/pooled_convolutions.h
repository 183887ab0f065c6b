#pragma once

#include "plumb/core/device.h"

namespace plumb::cpu::tuned {

/// Spares the passes over the map between a convolution and its max pooling, and over that map's gradient.
Graph fold_pools(Graph graph, const Target& target);

}  // namespace plumb::cpu::tuned
