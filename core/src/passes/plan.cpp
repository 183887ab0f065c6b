#include "plumb/core/plan.h"

#include <algorithm>
#include <fmt/core.h>

#include "passes/arena.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/movement.h"

namespace plumb {
namespace {

bool is_view(const Node& node, const Graph& graph) {
  if (node.op.as<ops::Reshape>() == nullptr) return false;
  const Value& input = node.inputs[0];
  // A view of state would change with it.
  return input.shape.is_row_major() && node.outputs[0].shape.is_row_major() &&
         std::ranges::none_of(graph.states, [&](const State& state) { return state.value.id == input.id; });
}

void use_named_makers(Plan& plan) {
  const Flow flow(plan.graph);
  for (size_t index = 0; index < plan.kernels.size(); ++index) {
    const Node& node = plan.graph.nodes[index];
    if (node.op.private_output() < 0) continue;
    for (const int reader : flow.readers[node.outputs[node.op.private_output()].id]) {
      if (reader != Flow::outside && plan.kernels[reader] && plan.kernels[reader]->maker)
        plan.kernels[index] = plan.kernels[reader]->maker(node);
    }
  }
}

}  // namespace

Plan make_plan(Graph graph, const Target& target) {
  Plan plan{target.rewrite(simplify(assign_types(prune(std::move(graph))))), {}, {}};
  for (const Node& node : plan.graph.nodes) {
    plan.kernels.push_back(is_view(node, plan.graph) ? std::nullopt : std::optional(target.choose(node)));
  }
  use_named_makers(plan);
  plan.arena = plan_arena(plan.graph, plan.kernels);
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
    const std::optional<Kernel>& kernel = kernels[index];
    text += fmt::format("{:<24} {}\n", kernel ? kernel->name : "(view)", graph.nodes[index].text());
  }
  return text + fmt::format("arena {} bytes, state {} bytes\n", arena.bytes, state_bytes());
}

}  // namespace plumb
