#include "plumb/core/plan.h"

#include <algorithm>
#include <fmt/core.h>

#include "passes/arena.h"
#include "plumb/core/flow.h"

namespace plumb {
namespace {

/// By value id. A pass that replaces a node keeps the ids of its results, and so need not copy its origin.
std::vector<Origin> origins_in(const Graph& graph) {
  std::vector<Origin> origins(graph.value_count);
  for (const Node& node : graph.nodes) {
    for (const Value& output : node.outputs) origins[output.id] = node.origin;
  }
  return origins;
}

void restore_origins(Graph& graph, const std::vector<Origin>& origins) {
  for (Node& node : graph.nodes) {
    if (node.origin.module.empty() && !node.outputs.empty() && node.outputs[0].id < std::ssize(origins))
      node.origin = origins[node.outputs[0].id];
  }
}

void use_named_makers(Plan& plan) {
  const Flow flow(plan.graph);
  for (size_t index = 0; index < plan.kernels.size(); ++index) {
    const Node& node = plan.graph.nodes[index];
    if (node.op.private_output() < 0) continue;
    for (const int reader : flow.readers[node.outputs[node.op.private_output()].id]) {
      if (reader != Flow::outside && plan.kernels[reader].maker)
        plan.kernels[index] = plan.kernels[reader].maker(node);
    }
  }
}

}  // namespace

Plan make_plan(Graph graph, const Target& target) {
  for (const Watch& watch : graph.watches) graph.outputs.push_back(watch.value);
  const std::vector<Origin> origins = origins_in(graph);
  graph = target.rewrite(simplify(assign_types(prune(std::move(graph)))));
  restore_origins(graph, origins);
  Plan plan{assign_layouts(std::move(graph)), {}, {}};
  for (const Node& node : plan.graph.nodes) plan.kernels.push_back(target.choose(node));
  use_named_makers(plan);
  plan.arena = plan_arena(plan.graph, plan.kernels, target);
  return plan;
}

size_t Plan::state_bytes() const {
  size_t total = 0;
  for (const State& state : graph.states) total += state.value.bytes();
  return total;
}

std::string Plan::text() const {
  std::string text;
  for (size_t index = 0; index < kernels.size(); ++index) {
    text += fmt::format("{:<24} {}\n", kernels[index].name, graph.nodes[index].text());
  }
  return text + fmt::format("arena {} bytes, state {} bytes\n", arena.bytes, state_bytes());
}

}  // namespace plumb
