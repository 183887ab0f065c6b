#include <algorithm>

#include "plumb/core/flow.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

/// The node whose first output is `value`, if the caller is its only reader and its kernel fuses.
Node* fusable_maker(Graph& graph, const Flow& flow, const Value& value, const Target& target) {
  Node* maker = flow.sole_source(graph, value);
  return maker != nullptr && maker->outputs[0].id == value.id && target.fuses(*maker) ? maker : nullptr;
}

/// relu_grad(max_pool_grad(dy), y) becomes max_pool_grad(relu_grad(dy, max_pool(y))). Only the winners have a
/// gradient, and the pooled map holds their values in a fraction of the memory.
void gate_before_pool(Graph& graph, const Target& target) {
  const Flow flow(graph);
  for (Node& gate : graph.nodes) {
    if (!is_binary(gate, ops::Binary::relu_grad)) continue;
    Node* spread = fusable_maker(graph, flow, gate.inputs[0], target);
    if (spread == nullptr || spread->op.as<ops::MaxPoolGrad>() == nullptr) continue;
    const Value winner = spread->inputs[1];
    if (flow.maker[winner.id] == Flow::outside) continue;
    const Node& pool = graph.nodes[flow.maker[winner.id]];
    if (pool.op.as<ops::MaxPool>() == nullptr || pool.inputs[0].id != gate.inputs[1].id) continue;

    const Value pooled{pool.outputs[0], pool.outputs[0].id};
    const Value gated = graph.add_value(pooled);
    const Node early{gate.op, {spread->inputs[0], pooled}, {gated}};
    gate = {spread->op, {gated, winner}, gate.outputs};
    *spread = early;
  }
}

/// Moves each add, ReLU and ReLU gradient into the epilogue of the kernel that makes its operand.
void fold_epilogues(Graph& graph, const Target& target) {
  Flow flow(graph);
  int last_write = -1;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (node.writes_state()) last_write = index;
    const bool add = is_binary(node, ops::Binary::add);
    const bool gate = is_binary(node, ops::Binary::relu_grad);
    if (!add && !gate && !is_relu(node)) continue;

    Value operand = node.inputs.front();
    Value other = node.inputs.back();
    if (add && flow.maker[other.id] > flow.maker[operand.id]) std::swap(operand, other);
    // A product's epilogue must have the product's type.
    if (other.dtype != operand.dtype || node.outputs[0].dtype != operand.dtype) continue;
    Node* maker = fusable_maker(graph, flow, operand, target);
    if (maker == nullptr) continue;
    const int position = flow.maker[operand.id];
    // The other operand will be read earlier than it was. From outside it may be state, which changes.
    const int other_ready = flow.maker[other.id] == Flow::outside ? last_write : flow.maker[other.id];
    if ((add || gate) && other_ready >= position) continue;

    Epilogue& epilogue = maker->epilogue;
    if (add ? !epilogue.empty() : epilogue.gate.present()) continue;
    if (add) {
      epilogue.addend = other;
    } else if (gate) {
      epilogue.gate = other;
    } else {
      epilogue.relu = true;
    }
    // The folded node is left with an output that nothing reads, for prune() to drop.
    std::swap(maker->outputs[0], node.outputs[0]);
    flow.maker[maker->outputs[0].id] = position;
  }
}

}  // namespace

Graph fuse(Graph graph, const Target& target) {
  gate_before_pool(graph, target);
  fold_epilogues(graph, target);
  return prune(std::move(graph));
}

}  // namespace plumb
