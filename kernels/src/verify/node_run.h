#pragma once

#include <vector>

#include "verify/bench.h"

namespace plumb::verify {

/// What one node was given, and what the reference made of it.
struct NodeRun : NodeInputs {
  Tensors outputs{};
  /// Inputs that the op writes to, afterwards. The others are undefined.
  Tensors written{};
};

NodeRun run_on_reference(NodeInputs given);

/// Runs a graph node by node, leaving its arguments and state as they were.
std::vector<NodeRun> run_references(const Graph& graph, const Tensors& arguments);

}  // namespace plumb::verify
