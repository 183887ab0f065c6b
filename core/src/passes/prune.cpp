#include <algorithm>

#include "plumb/core/plan.h"

namespace plumb {

Graph prune(Graph graph) {
  std::vector<bool> read(graph.value_count);
  for (const Value& output : graph.outputs) {
    if (output.present()) read[output.id] = true;
  }
  std::vector<Node> kept;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    for (Value& output : node.outputs) output.unread = !read[output.id];
    if (!node.writes_state() && std::ranges::all_of(node.outputs, &Value::unread)) continue;
    for (const Value& input : node.reads()) read[input.id] = true;
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  std::erase_if(graph.states, [&](const State& state) { return !read[state.value.id]; });
  return graph;
}

}  // namespace plumb
