#include <utility>

#include "cuda/passes/passes.h"
#include "fused_ops.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/plan.h"

// A node that is replaced is left with an output that nothing reads, for prune() to drop. Each rewrite keeps
// its nodes' places, and leaves state alone: what it reads later than before was made by a node.

namespace plumb::cuda {
namespace {

Node* maker_of(Graph& graph, const Flow& flow, const Value& value) {
  return flow.maker[value.id] != Flow::outside ? &graph.nodes[flow.maker[value.id]] : nullptr;
}

/// A ReLU's gradient whose three values have one type.
bool is_plain_relu_grad(const Node& node) {
  return is_binary(node, "relu_grad") && node.inputs[0].dtype == node.outputs[0].dtype &&
         node.inputs[1].dtype == node.outputs[0].dtype;
}

/// A ReLU's gradient can as well be told by its operand as by its result, so nothing then needs the result.
void fold_into_dropouts(Graph& graph) {
  const Flow flow(graph);
  for (Node& node : graph.nodes) {
    const auto* dropout = node.op.as<ops::Dropout>();
    const Node* relu = dropout != nullptr ? maker_of(graph, flow, node.inputs[0]) : nullptr;
    if (relu == nullptr || !is_relu(*relu)) continue;
    const Value x = relu->inputs[0];
    const Value y = relu->outputs[0];
    const Node* product = flow.sole_source(graph, x);
    const auto can_do_without = [&](int index) {
      if (index == Flow::outside) return false;
      const Node& reader = graph.nodes[index];
      return &reader == &node || (is_binary(reader, "relu_grad") && reader.inputs[0].id != y.id);
    };
    if (product == nullptr || !product->op.is<ops::MatMul>() || x.dtype != y.dtype ||
        !std::ranges::all_of(flow.readers[y.id], can_do_without))
      continue;
    for (const int index : flow.readers[y.id])
      std::ranges::replace(graph.nodes[index].inputs, y.id, x, &Value::id);
    node.op = ops::ReluDropout{*dropout};
  }
}

bool is_written_between(const Graph& graph, const Value& state, int first, int last) {
  return std::any_of(&graph.nodes[first], &graph.nodes[last], [&](const Node& node) {
    return node.writes_state() && std::ranges::count(node.inputs, state.id, &Value::id) > 0;
  });
}

/// The node that takes the ReLU's gradient of what flows back through `pool`, if that is all it does.
Node* relu_grad_behind(Graph& graph, const Flow& flow, const Node& pool, int reader) {
  Node* relu_grad =
      reader != Flow::outside && is_plain_relu_grad(graph.nodes[reader]) ? &graph.nodes[reader] : nullptr;
  const Node* spread = relu_grad != nullptr ? flow.sole_source(graph, relu_grad->inputs[0]) : nullptr;
  const bool fits = spread != nullptr && spread->op.is<ops::MaxPoolGrad>() &&
                    flow.sole_source(graph, spread->inputs[1]) == &pool;
  return fits ? relu_grad : nullptr;
}

/// A ReLU and a bias keep the order of a channel's values, so they can wait until the map is small.
void fold_into_pools(Graph& graph) {
  const Flow flow(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& pool = graph.nodes[index];
    const Node* relu = pool.op.is<ops::MaxPool>() ? maker_of(graph, flow, pool.inputs[0]) : nullptr;
    if (relu == nullptr || !is_relu(*relu)) continue;
    const Value x = relu->inputs[0];
    Node* maker = flow.sole_source(graph, x);
    const std::vector<int>& readers = flow.readers[pool.inputs[0].id];
    Node* relu_grad = readers.size() == 2 ? relu_grad_behind(graph, flow, pool, readers[1]) : nullptr;
    const bool has_no_gradient = readers.size() == 1 && pool.outputs[1].unread;
    if (maker == nullptr || x.dtype != pool.inputs[0].dtype || (relu_grad == nullptr && !has_no_gradient))
      continue;

    pool.op = ops::ReluMaxPool{*pool.op.as<ops::MaxPool>()};
    pool.inputs = {x, {}};
    if (maker->op.is<ops::Conv2d>() && !is_written_between(graph, maker->inputs[2], flow.maker[x.id], index))
      std::swap(pool.inputs[1], maker->inputs[2]);
    if (relu_grad != nullptr)
      std::swap(maker_of(graph, flow, relu_grad->inputs[0])->outputs[0], relu_grad->outputs[0]);
  }
}

/// The bias of the norm that `gradient` belongs to, if `y` is the ReLU of that norm's result.
std::optional<Value> bias_behind(Graph& graph, const Flow& flow, const Value& y, const Node& gradient) {
  const Node* relu = maker_of(graph, flow, y);
  const Node* norm = relu != nullptr && is_relu(*relu) ? maker_of(graph, flow, relu->inputs[0]) : nullptr;
  if (norm == nullptr || !norm->op.is<ops::BatchNorm>() || norm->outputs[0].id != relu->inputs[0].id ||
      norm->outputs[1].id != gradient.inputs[3].id)
    return std::nullopt;
  const Value& bias = norm->inputs[2];
  const int place = flow.maker[gradient.outputs[0].id];
  if (is_written_between(graph, bias, flow.maker[norm->outputs[0].id] + 1, place)) return std::nullopt;
  return bias;
}

void fold_into_norms(Graph& graph) {
  const Flow flow(graph);
  const auto is_made = [&](const Value& value) { return flow.maker[value.id] != Flow::outside; };
  for (Node& relu_grad : graph.nodes) {
    if (!is_plain_relu_grad(relu_grad) || !std::ranges::all_of(relu_grad.inputs, is_made)) continue;
    const Value passed = relu_grad.outputs[0];
    const std::vector<int>& readers = flow.readers[passed.id];
    if (readers[0] == Flow::outside) continue;
    Node& node = graph.nodes[readers[0]];
    const auto* gradient = node.op.as<ops::BatchNormGrad>();
    if (gradient == nullptr || node.inputs.size() > ops::BatchNormGrad::mean_dweight ||
        node.inputs[0].id != passed.id || std::ranges::count(readers, readers[0]) > 1)
      continue;
    const std::optional<Value> bias = bias_behind(graph, flow, relu_grad.inputs[1], node);
    const bool recomputes = bias && readers.size() == 1;
    // The second form writes the passed values while it sums them.
    if (!recomputes && !gradient->training) continue;
    node.op = ops::BatchNormReluGrad{*gradient, passed.dtype};
    node.inputs[0] = relu_grad.inputs[0];
    if (recomputes) {
      node.inputs.insert(node.inputs.end(), {*bias, {}, {}});
      continue;
    }
    node.inputs.insert(node.inputs.end(), {{}, {}, relu_grad.inputs[1]});
    node.outputs.push_back(std::exchange(relu_grad.outputs[0], graph.add_value(passed)));
    const Node* sum = flow.sole_source(graph, relu_grad.inputs[0]);
    const auto fits = [&](const Value& term) { return is_made(term) && term.dtype == passed.dtype; };
    if (sum == nullptr || !is_binary(*sum, "add") || !std::ranges::all_of(sum->inputs, fits)) continue;
    node.inputs[0] = sum->inputs[0];
    node.inputs[ops::BatchNormReluGrad::addend] = sum->inputs[1];
  }
}

}  // namespace

Graph fold_relus(Graph graph) {
  for (const auto fold : {fold_into_dropouts, fold_into_pools, fold_into_norms}) {
    fold(graph);
    graph = prune(std::move(graph));
  }
  return graph;
}

}  // namespace plumb::cuda
