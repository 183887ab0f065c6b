#include "plumb/core/loss_totals.h"

#include <ranges>
#include <set>

#include "check.h"
#include "plumb/core/attention.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/loss.h"
#include "trace.h"

namespace plumb {
namespace {

Trace& trace_of_loss() {
  require(Trace::current() != nullptr, "a loss's totals are found inside a step");
  return *Trace::current();
}

}  // namespace

Tensor weight_of_loss(const Tensor& loss) {
  Trace& trace = trace_of_loss();
  std::set<int> terms{trace.value_of(loss).id};
  std::vector<Value> weights;
  for (const Node& node : std::views::reverse(trace.graph.nodes)) {
    if (node.outputs.empty() || !terms.contains(node.outputs[0].id)) continue;
    const auto* op = node.op.as<ops::CrossEntropy>();
    if (op != nullptr && op->divides_by_labels(node.input_types()))
      weights.push_back(node.outputs[ops::CrossEntropy::total_weight]);
    for (const Value& input : node.inputs) {
      if (op == nullptr && input.present() && input.shape.count() == 1) terms.insert(input.id);
    }
  }
  Tensor total;
  for (const Tensor& weight : trace.tensors_of(weights)) total = total.defined() ? total + weight : weight;
  return total;
}

Tensor weighted_loss(const Tensor& loss, const Tensor& weight) {
  Trace& trace = trace_of_loss();
  const int loss_id = trace.value_of(loss).id;
  const int weight_id = trace.value_of(weight).id;
  for (const Node& node : trace.graph.nodes) {
    if (node.op.is<ops::CrossEntropy>() && node.outputs[0].id == loss_id &&
        node.outputs[ops::CrossEntropy::total_weight].id == weight_id)
      return trace.tensor_of(node.outputs[ops::CrossEntropy::total_loss]);
  }
  return masked_fill(reshape(loss, {}) * weight, eq(weight, 0), 0);
}

std::optional<int64_t> ignored_label() {
  for (const Node& node : std::views::reverse(trace_of_loss().graph.nodes)) {
    if (const auto* op = node.op.as<ops::CrossEntropy>()) return op->ignore_index;
  }
  return std::nullopt;
}

}  // namespace plumb
