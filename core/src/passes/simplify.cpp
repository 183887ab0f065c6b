#include <algorithm>

#include "plumb/core/flow.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

std::optional<double> constant_in(const Graph& graph, const Flow& flow, const Value& value) {
  if (flow.maker[value.id] == Flow::outside) return std::nullopt;
  const auto* fill = graph.nodes[flow.maker[value.id]].op.as<ops::Fill>();
  return fill != nullptr ? std::optional(fill->value) : std::nullopt;
}

/// Every backward pass starts by multiplying with the loss's own gradient, which is 1.
void drop_factors_of_one(Graph& graph) {
  Flow flow(graph);
  for (Node& node : graph.nodes) {
    if (!is_function(node, "multiply")) continue;
    const Value& operand = node.inputs[0];
    Value& product = node.outputs[0];
    if (constant_in(graph, flow, node.inputs[1]) != 1.0 || operand.shape != product.shape) continue;
    Node* maker = flow.sole_source(graph, operand);
    if (maker == nullptr) continue;
    Value& made = *std::ranges::find(maker->outputs, operand.id, &Value::id);
    // In 16 bits the product also rounds, as a loss can do itself.
    const bool is_loss_gradient = maker->op.rounding().kind == Rounding::loss && &made == &maker->outputs[1];
    if (made.dtype != product.dtype && !is_loss_gradient) continue;
    flow.maker[product.id] = flow.maker[made.id];
    // The product is left with an output that nothing reads, for prune() to drop.
    std::swap(made, product);
  }
}

/// The op that makes a product's transpose from its factors in the other order. A bias has no place in that.
std::optional<Op> with_factors_swapped(const Node& product) {
  const auto swapped = [](const ops::MatMul& op) { return ops::MatMul{!op.transpose_b, !op.transpose_a}; };
  if (const auto* op = product.op.as<ops::BatchedMatMul>()) return ops::BatchedMatMul{swapped(op->each)};
  const auto* op = product.op.as<ops::MatMul>();
  return op != nullptr && !product.inputs[2].present() ? std::optional<Op>(swapped(*op)) : std::nullopt;
}

/// (A B)' becomes B' A'. The gradient of a transposed factor then lies as the tensor that it is added to.
void transpose_products(Graph& graph) {
  Flow flow(graph);
  for (Node& node : graph.nodes) {
    const auto* permutation = node.op.as<ops::Permute>();
    if (permutation == nullptr ||
        (permutation->axes != std::vector{1, 0} && permutation->axes != std::vector{0, 2, 1}))
      continue;
    Node* product = flow.sole_source(graph, node.inputs[0]);
    const std::optional<Op> swapped = product != nullptr ? with_factors_swapped(*product) : std::nullopt;
    if (!swapped || product->inputs[0].dtype != product->inputs[1].dtype ||
        product->outputs[0].dtype != node.outputs[0].dtype)
      continue;
    product->op = *swapped;
    std::swap(product->inputs[0], product->inputs[1]);
    flow.maker[node.outputs[0].id] = flow.maker[node.inputs[0].id];
    std::swap(product->outputs[0], node.outputs[0]);
  }
}

/// assign(s, s + term) of a single value becomes one node, which also takes in a constant or a constant
/// factor.
void accumulate_in_place(Graph& graph) {
  const Flow flow(graph);
  // Its operands will be read later than they were, and may be state.
  const auto recent_binary = [&](const Value& value, std::string_view function, int place) {
    const Node* maker = flow.sole_source(graph, value);
    const bool fits = maker != nullptr && is_binary(*maker, function) &&
                      flow.maker[value.id] > flow.last_write[place] &&
                      maker->inputs[0].dtype == value.dtype && maker->inputs[1].dtype == value.dtype;
    return fits ? maker : nullptr;
  };
  const auto accumulation = [&](const Value& state, const Value& total, int place) -> std::optional<Node> {
    const Node* sum = recent_binary(total, "add", place);
    if (sum == nullptr || sum->inputs[0].id != state.id) return std::nullopt;
    const Value& term = sum->inputs[1];
    if (const std::optional<double> amount = constant_in(graph, flow, term))
      return Node{ops::Accumulate{*amount}, {state, {}}, {}};
    if (state.dtype != DType::float32) return std::nullopt;
    const Node* product = recent_binary(term, "multiply", place);
    if (const auto factor = product != nullptr ? constant_in(graph, flow, product->inputs[1]) : std::nullopt)
      return Node{ops::Accumulate{*factor}, {state, product->inputs[0]}, {}};
    return Node{ops::Accumulate{1}, {state, term}, {}};
  };
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    if (node.op.is<ops::Assign>() && ops::Accumulate::takes(node.inputs[0])) {
      if (std::optional<Node> shorter = accumulation(node.inputs[0], node.inputs[1], index)) node = *shorter;
    }
  }
}

}  // namespace

Graph simplify(Graph graph) {
  drop_factors_of_one(graph);
  graph = prune(std::move(graph));
  transpose_products(graph);
  accumulate_in_place(graph);
  return prune(std::move(graph));
}

}  // namespace plumb
