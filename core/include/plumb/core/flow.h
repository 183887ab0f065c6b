#pragma once

#include <vector>

#include "plumb/core/graph.h"
#include "plumb/core/ops/elementwise.h"

// What a pass needs in order to find its patterns.

namespace plumb {

/// Which nodes make and read each value, by value id.
struct Flow {
  /// The maker of an input or of state, and the reader of an output.
  static constexpr int outside = -1;

  explicit Flow(const Graph& graph);

  /// The node whose output `value` is, if it has one reader alone.
  Node* sole_source(Graph& graph, const Value& value) const;

  std::vector<int> maker;
  /// In order, and once for each operand.
  std::vector<std::vector<int>> readers;
  /// By place: the last node before it that writes state, or `outside`. A read must not move past one.
  std::vector<int> last_write;
};

/// Whether the node is that elementwise function alone.
bool is_function(const Node& node, std::string_view function);
inline bool is_relu(const Node& node) { return is_function(node, "relu"); }
/// The same, of two operands that have one shape and are both floating-point or both not.
bool is_binary(const Node& node, std::string_view function);

/// An elementwise node's own function, and then its epilogue.
Epilogue steps_of(const Node& node);

}  // namespace plumb
