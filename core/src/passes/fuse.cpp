#include <algorithm>

#include "plumb/core/flow.h"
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
    if (spread == nullptr || !spread->op.is<ops::MaxPoolGrad>() || !target.fuses(*spread)) continue;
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

/// Moves each elementwise node into the epilogue of the node that makes its latest operand.
class EpilogueFolder {
 public:
  EpilogueFolder(Graph& graph, const Target& target) : graph_(graph), target_(target), flow_(graph) {}

  void run() {
    for (int place = 0; place < std::ssize(graph_.nodes); ++place) {
      const Node& node = graph_.nodes[place];
      const bool is_large = !std::ranges::all_of(node.outputs, is_scalar);
      if (node.writes_state()) last_write_ = place;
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

  /// The maker of `chained` with `node` as one more step, if the target has a kernel for that.
  std::optional<Node> extended(const Node& maker, const Node& node, const Value& chained) const {
    const auto& op = *node.op.as<ops::Elementwise>();
    // Only a chain may change type on the way, and only between masks and floats of one range.
    const bool keeps_type = node.outputs[0].dtype == chained.dtype;
    if (op.is_integer() || (!keeps_type && (!maker.op.is<ops::Elementwise>() || node.uses(DType::float64))))
      return std::nullopt;
    const ops::Function& function = ops::Function::named(op.function);
    Node longer = maker;
    EpilogueStep& step = longer.epilogue.emplace_back(EpilogueStep{function.name, {}});
    for (const Value& input : node.inputs) {
      const bool is_chained = input.id == chained.id;
      if (is_chained && is_floating(input.dtype) && (function.steep >> step.operands.size() & 1) != 0)
        return std::nullopt;
      step.operands.push_back(is_chained ? EpilogueStep::result : static_cast<int>(longer.inputs.size()));
      if (!is_chained) longer.inputs.push_back(input);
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
    // The other operands are read earlier than they were. From outside they may be state, which changes.
    const bool can_be_early = std::ranges::all_of(node.inputs, [&](const Value& input) {
      const int maker = flow_.maker[input.id];
      return input.id == chained->id || (maker == Flow::outside ? last_write_ : maker) < early;
    });
    // A chain can also wait for its numbers, which holds on to no more memory.
    const bool can_wait =
        graph_.nodes[early].op.is<ops::Elementwise>() && last_large_ <= early && last_write_ < early;
    std::optional<Node> longer =
        can_be_early || can_wait ? extended(graph_.nodes[early], node, *chained) : std::nullopt;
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
  /// The last nodes so far that write state, and that make more than single values.
  int last_write_ = -1;
  int last_large_ = -1;
};

}  // namespace

Graph fuse(Graph graph, const Target& target) {
  take_relu_gradients_before_pools(graph, target);
  EpilogueFolder(graph, target).run();
  return prune(std::move(graph));
}

}  // namespace plumb
