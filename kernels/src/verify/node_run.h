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

/// The same node and values, with every operand a Tensor of its own shape. Those that were already are
/// shared.
NodeInputs without_views(NodeInputs given);
/// The reverse, for a run of what that returned, which may have changed the inputs. No input may repeat
/// values.
NodeRun with_views(const NodeRun& plain, NodeInputs given);

/// Runs a graph node by node, leaving its arguments and state as they were.
std::vector<NodeRun> run_references(const Graph& graph, const Tensors& arguments);

}  // namespace plumb::verify
