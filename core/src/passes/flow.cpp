#include "plumb/core/flow.h"

namespace plumb {

Flow::Flow(const Graph& graph) : maker(graph.value_count, outside), readers(graph.value_count) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const Value& output : graph.nodes[index].outputs) maker[output.id] = index;
    for (const Value& input : graph.nodes[index].reads()) readers[input.id].push_back(index);
  }
  for (const Value& output : graph.outputs) {
    if (output.present()) readers[output.id].push_back(outside);
  }
}

Node* Flow::sole_source(Graph& graph, const Value& value) const {
  return maker[value.id] != outside && readers[value.id].size() == 1 ? &graph.nodes[maker[value.id]]
                                                                     : nullptr;
}

bool is_relu(const Node& node) {
  const auto* unary = node.op.as<ops::Unary>();
  return unary != nullptr && unary->kind == ops::Unary::relu;
}

bool is_binary(const Node& node, ops::Binary::Kind kind) {
  const auto* binary = node.op.as<ops::Binary>();
  return binary != nullptr && binary->kind == kind && node.inputs[0].shape == node.inputs[1].shape;
}

}  // namespace plumb
