#include <map>

#include "cuda/passes/passes.h"
#include "fused_ops.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/cast.h"

namespace plumb::cuda {
namespace {

/// The place of the one node that writes a weight, if that is an update which comes after all reads of
/// `copy`.
std::optional<int> update_of(const Graph& graph, const Flow& flow, const Value& weight, const Value& copy) {
  std::optional<int> update;
  for (const int index : flow.readers[weight.id]) {
    if (index == Flow::outside) continue;
    const Node& node = graph.nodes[index];
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (node.inputs[input].id != weight.id || !node.writes(input)) continue;
      if (update || !node.op.is<ops::Update>() || input < ops::Update::first_weight) return std::nullopt;
      update = index;
    }
  }
  const auto is_done_in_time = [&](int reader) { return reader != Flow::outside && reader < update; };
  return std::ranges::all_of(flow.readers[copy.id], is_done_in_time) ? update : std::nullopt;
}

}  // namespace

Graph keep_cast_weights(Graph graph) {
  // assign_types() casts all that is there when the step begins in one node for each type.
  const DType half = activation_type(graph.precision);
  const auto casts = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return !node.op.is<ops::Cast>() || node.op.as<ops::Cast>()->to == half;
  });
  if (!is_half(half) || casts == graph.nodes.end() || !casts->op.is<ops::Cast>()) return graph;

  const Flow flow(graph);
  Node refresh{.op = casts->op, .inputs = {}, .outputs = {}, .refreshes = true};
  Node rest{casts->op, {}, {}};
  // By the update's place, and then by the weight's id.
  std::map<int, std::map<int, Value>> copies;
  for (size_t index = 0; index < casts->inputs.size(); ++index) {
    const Value& weight = casts->inputs[index];
    const Value& copy = casts->outputs[index];
    const std::optional<int> update = update_of(graph, flow, weight, copy);
    const bool is_kept = update && copies[*update].try_emplace(weight.id, copy).second;
    (is_kept ? refresh : rest).inputs.push_back(weight);
    (is_kept ? refresh : rest).outputs.push_back(copy);
  }
  if (copies.empty()) return graph;

  for (const auto& [place, of_weight] : copies) {
    Node& node = graph.nodes[place];
    node.op = ops::UpdateAndCast{*node.op.as<ops::Update>(), half};
    for (size_t input = ops::Update::first_weight; input < node.inputs.size(); input += 2) {
      const auto copy = of_weight.find(node.inputs[input].id);
      Value& output = node.outputs.emplace_back(
          copy != of_weight.end() ? copy->second : graph.add_value({node.inputs[input].shape, half}));
      output.unread = copy == of_weight.end();
    }
  }
  *casts = std::move(refresh);
  if (!rest.inputs.empty()) graph.nodes.insert(casts, std::move(rest));
  return graph;
}

}  // namespace plumb::cuda
