#pragma once

#include "plumb/core/device.h"

namespace plumb::cpu::tuned {

/// fuse(), and the rewrites that spare a pass over memory on the CPU alone.
Graph rewrite(Graph graph, const Target& target);

}  // namespace plumb::cpu::tuned
