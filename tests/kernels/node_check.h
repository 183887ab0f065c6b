#pragma once

#include <vector>

#include "plumb/core/device.h"

namespace plumb::test {

/// What one node was given, and what the reference made of it.
struct NodeRun {
  Node node;
  Tensors inputs;
  Tensor addend, gate;
  Tensors outputs{};
  /// The inputs afterwards, which differ where the op writes to them.
  Tensors inputs_after{};
};

/// Runs a graph node by node, leaving its arguments and state as they were.
std::vector<NodeRun> run_references(const Graph& graph, const Tensors& arguments);

/// Runs every kernel that the device has for each node on guarded copies of that node's operands, and adds a
/// test failure for a wrong result, a changed input, a touched guard or an allocation.
void check_kernels(Device& device, const std::vector<NodeRun>& runs);

}  // namespace plumb::test
