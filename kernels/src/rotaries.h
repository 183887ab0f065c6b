#pragma once

#include "plumb/core/graph.h"

namespace plumb {

/// Puts an ops::Rotary in the place of each rotary embedding that is spelt out in slices, and of its
/// gradient.
Graph fold_rotaries(Graph graph);

}  // namespace plumb
