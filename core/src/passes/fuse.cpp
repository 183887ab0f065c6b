#include <algorithm>

#include "passes/sink_reshapes.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

/// relu_grad(max_pool_grad(dy), y) becomes max_pool_grad(relu_grad(dy, max_pool(y))). Only the winners have a
/// gradient, and the pooled map holds their values in a fraction of the memory.
void take_relu_gradients_before_pools(Graph& graph, const Target& target) {
  const Flow flow(graph);
  for (Node& node : graph.nodes) {
    Node* spread = is_binary(node, "relu_grad") ? flow.sole_source(graph, node.inputs[0]) : nullptr;
    if (spread == nullptr || !spread->op.is<ops::MaxPoolGrad>() || !spread->epilogue.empty() ||
        !target.fuses(*spread))
      continue;
    const Value winner = spread->inputs[1];
    if (flow.maker[winner.id] == Flow::outside) continue;
    const Node& pool = graph.nodes[flow.maker[winner.id]];
    if (!pool.op.is<ops::MaxPool>() || pool.inputs[0].id != node.inputs[1].id) continue;

    const Value pooled{pool.outputs[0], pool.outputs[0].id};
    const Value passed = graph.add_value(pooled);
    const Node early{
        .op = node.op, .inputs = {spread->inputs[0], pooled}, .outputs = {passed}, .origin = node.origin};
    node = {spread->op, {passed, winner}, node.outputs};
    *spread = early;
  }
}

/// The gradient of a whole map's average is one value for each channel. Added to a chain's result, as in a
/// squeeze-and-excite block, it is left for the sum to broadcast.
void broadcast_gradients_of_averages(Graph& graph) {
  const Flow flow(graph);
  std::vector<bool> is_broadcast(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (int side = 0; side < 2 && is_binary(node, "add"); ++side) {
      const Node* spread = flow.sole_source(graph, node.inputs[side]);
      const Node* other = flow.sole_source(graph, node.inputs[1 - side]);
      const auto* op = spread != nullptr ? spread->op.as<ops::AvgPoolGrad>() : nullptr;
      if (op != nullptr && op->geometry.kernel == op->geometry.input && op->geometry.padding == 0 &&
          op->geometry.output == 1 && spread->epilogue.empty() && other != nullptr &&
          other->op.is<ops::Elementwise>())
        is_broadcast[flow.maker[node.inputs[side].id]] = true;
    }
  }
  std::vector<Node> nodes;
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    Node& node = graph.nodes[place];
    if (is_broadcast[place]) {
      Value& result = node.outputs[0];
      const auto area = static_cast<double>(node.op.as<ops::AvgPoolGrad>()->geometry.kernel.area());
      const Value divisor = graph.add_value({{}, widened(result).dtype});
      nodes.push_back(
          {.op = ops::Fill{divisor, area}, .inputs = {}, .outputs = {divisor}, .origin = node.origin});
      node.op = ops::Elementwise{"divide", divisor.dtype};
      node.inputs.push_back(divisor);
      result.shape = node.inputs[0].shape;
      std::ranges::replace(graph.nodes[flow.readers[result.id][0]].inputs, result.id, result, &Value::id);
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

/// Moves each elementwise node into the epilogue of the node that makes its latest operand.
class EpilogueFolder {
 public:
  EpilogueFolder(Graph& graph, const Target& target) : graph_(graph), target_(target), flow_(graph) {}

  void run() {
    for (int place = 0; place < std::ssize(graph_.nodes); ++place) {
      const Node& node = graph_.nodes[place];
      const bool is_large = !std::ranges::all_of(node.outputs, is_scalar);
      if (!fold(place) && is_large) last_large_ = place;
    }
  }

 private:
  static bool is_scalar(const Value& value) { return value.shape.count() == 1; }

  /// Of the operands that it does not broadcast, the one made last, if nothing else reads that.
  std::optional<Value> chained_operand(int place) const {
    const Node& node = graph_.nodes[place];
    const auto made_at = [&](const Value& value) {
      const int maker = value.shape == node.outputs[0].shape ? flow_.maker[value.id] : Flow::outside;
      return maker != Flow::outside && !graph_.nodes[maker].inputs.empty() ? maker : Flow::outside;
    };
    const Value latest = std::ranges::max(node.inputs, {}, made_at);
    if (made_at(latest) == Flow::outside || graph_.nodes[made_at(latest)].outputs[0].id != latest.id ||
        !std::ranges::all_of(flow_.readers[latest.id], [&](int reader) { return reader == place; }))
      return std::nullopt;
    return latest;
  }

  /// The maker of `chained` with the steps of `node` too, if the target has a kernel for that.
  std::optional<Node> extended(const Node& maker, const Node& node, const Value& chained) const {
    const auto& op = *node.op.as<ops::Elementwise>();
    // Only a chain may change type on the way, and only between masks and floats of one range.
    const bool keeps_type = node.outputs[0].dtype == chained.dtype;
    if (op.is_integer() || (!keeps_type && (!maker.op.is<ops::Elementwise>() || node.uses(DType::float64))))
      return std::nullopt;
    Node longer = maker;
    for (const EpilogueStep& step : steps_of(node)) {
      const bool is_first = longer.epilogue.size() == maker.epilogue.size();
      const ops::Function& function = ops::Function::named(step.function);
      std::vector<int>& operands = longer.epilogue.emplace_back(EpilogueStep{function.name, {}}).operands;
      for (const int place : step.operands) {
        const bool is_chained = place != EpilogueStep::result && node.inputs[place].id == chained.id;
        const bool is_steep = is_floating(chained.dtype) && (function.steep >> operands.size() & 1) != 0;
        if (is_chained && (is_steep || !is_first)) return std::nullopt;
        const bool is_input = !is_chained && place != EpilogueStep::result;
        operands.push_back(is_input ? static_cast<int>(longer.inputs.size()) : EpilogueStep::result);
        if (is_input) longer.inputs.push_back(node.inputs[place]);
      }
    }
    longer.outputs[0] = node.outputs[0];
    return target_.fuses(longer) ? std::optional(std::move(longer)) : std::nullopt;
  }

  bool fold(int place) {
    const Node& node = graph_.nodes[place];
    const std::optional<Value> chained =
        node.op.is<ops::Elementwise>() ? chained_operand(place) : std::nullopt;
    if (!chained) return false;
    const int early = flow_.maker[chained->id];
    const int last_write = flow_.last_write[place];
    // The other operands are read earlier than they were. From outside they may be state, which changes.
    const bool can_be_early = std::ranges::all_of(node.inputs, [&](const Value& input) {
      const int maker = flow_.maker[input.id];
      return input.id == chained->id || (maker == Flow::outside ? last_write : maker) < early;
    });
    // A chain can also wait, if that holds on to no more memory.
    const Node& maker = graph_.nodes[early];
    const auto is_full_size = [&](const Value& input) {
      return input.shape.count() == chained->shape.count();
    };
    const bool can_wait = maker.op.is<ops::Elementwise>() && last_write < early &&
                          (last_large_ <= early || std::ranges::count_if(maker.inputs, is_full_size) <= 1);
    std::optional<Node> longer = can_be_early || can_wait ? extended(maker, node, *chained) : std::nullopt;
    if (!longer) return false;

    // The other node is left with an output that nothing reads, for prune() to drop.
    const int kept = can_be_early ? early : place;
    if (can_be_early) graph_.nodes[place].outputs[0] = *chained;
    flow_.maker[longer->outputs[0].id] = kept;
    graph_.nodes[kept] = std::move(*longer);
    return can_be_early;
  }

  Graph& graph_;
  const Target& target_;
  Flow flow_;
  /// The last node so far that makes more than single values.
  int last_large_ = -1;
};

}  // namespace

Graph fuse(Graph graph, const Target& target) {
  take_relu_gradients_before_pools(graph, target);
  broadcast_gradients_of_averages(graph);
  graph = sink_reshapes(std::move(graph), target);
  EpilogueFolder(graph, target).run();
  return prune(std::move(graph));
}

}  // namespace plumb
