#include "plumb/core/flow.h"

#include <numeric>

namespace plumb {

Flow::Flow(const Graph& graph) : maker(graph.value_count, outside), readers(graph.value_count) {
  for (int index = 0, written = outside; index < std::ssize(graph.nodes); ++index) {
    last_write.push_back(written);
    if (graph.nodes[index].writes_state()) written = index;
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

bool is_function(const Node& node, std::string_view function) {
  const auto* op = node.op.as<ops::Elementwise>();
  return op != nullptr && op->function == function && node.epilogue.empty();
}

bool is_binary(const Node& node, std::string_view function) {
  return is_function(node, function) && node.inputs[0].shape == node.inputs[1].shape &&
         is_floating(node.inputs[0].dtype) == is_floating(node.inputs[1].dtype);
}

Epilogue steps_of(const Node& node) {
  Epilogue steps{{node.op.as<ops::Elementwise>()->function, std::vector<int>(node.own_inputs())}};
  std::iota(steps[0].operands.begin(), steps[0].operands.end(), 0);
  steps.insert(steps.end(), node.epilogue.begin(), node.epilogue.end());
  return steps;
}

}  // namespace plumb
