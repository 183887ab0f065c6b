#pragma once

#include "plumb/core/plan.h"

namespace plumb {

/// A linear layer multiplies a batch of sequences as one matrix, and reshapes the result. What can be that
/// product's epilogue, such as a residual sum, is moved ahead of the reshape.
Graph sink_reshapes(Graph graph, const Target& target);

}  // namespace plumb
