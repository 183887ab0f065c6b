#include "plumb/core/autodiff.h"

#include <algorithm>

#include "check.h"
#include "gradient_sum.h"
#include "plumb/core/functions.h"
#include "plumb/core/inspect.h"
#include "trace.h"

namespace plumb {
namespace {

/// By value id: whether the value changes with a source.
std::vector<bool> find_dependents(const Graph& graph, const std::vector<Value>& sources) {
  std::vector<bool> depends(graph.value_count);
  for (const Value& source : sources) depends[source.id] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.reads(), [&](const Value& input) { return depends[input.id]; })) continue;
    for (const Value& output : node.outputs) {
      if (is_floating(output.dtype)) depends[output.id] = true;
    }
  }
  return depends;
}

/// Called on nodes from last to first. A gradient rule reads its op's inputs again, so they must be as they
/// were.
void track_overwrites(const Node& node, bool differentiated, std::vector<bool>& overwritten) {
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (!node.inputs[input].present()) continue;
    const int id = node.inputs[input].id;
    require(!differentiated || node.writes(input) || !overwritten[id],
            "the gradient of {} needs its operand {}, which has since been updated in place", node.op.name(),
            input);
    if (node.writes(input)) overwritten[id] = true;
  }
}

}  // namespace

Tensors gradients(const TensorArg& loss, const Tensors& sources, const Tensor& scale) {
  Tensors found = gradients_if_used(loss, sources, scale);
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].defined()) found[i] = constant(widened(sources[i].type()), 0);
  }
  return found;
}

Tensors gradients_if_used(const TensorArg& loss, const Tensors& sources, const Tensor& scale) {
  Trace* trace = Trace::current();
  require(trace != nullptr, "gradients are taken inside a step: wrap the computation in compile()");
  require(is_floating(loss.dtype()) && loss.shape().count() == 1,
          "a gradient is taken of one floating-point value, not of {}", loss.type().text());
  require_optional(widened(scale.type()), widened({{}, loss.dtype()}), "the scale");
  std::vector<Value> source_values;
  for (const Tensor& source : sources) {
    require_floating(source.type(), "the source of a gradient");
    source_values.push_back(trace->value_of(source));
  }
  const int loss_id = trace->value_of(loss).id;
  const std::vector<Node> forward = trace->graph.nodes;
  const std::vector<bool> depends = find_dependents(trace->graph, source_values);
  std::vector<bool> overwritten(depends.size());
  std::vector<GradientSum> sums(depends.size());
  sums[loss_id].add(scale.defined() ? reshape(trace->tensor_of(trace->value_of(scale)), loss.shape())
                                    : constant(loss.type(), 1));

  for (size_t index = forward.size(); index-- > 0;) {
    const Node& node = forward[index];
    const ModuleScope scope(Origin{node.origin.module, /*is_gradient=*/true});
    Backward backward{trace->tensors_of(node.inputs), trace->tensors_of(node.outputs), {}};
    for (const Value& output : node.outputs) backward.gradients.push_back(sums[output.id].total(output));
    const bool differentiated =
        std::ranges::any_of(backward.gradients, &Tensor::defined) &&
        std::ranges::any_of(node.reads(), [&](const Value& v) { return depends[v.id]; });
    track_overwrites(node, differentiated, overwritten);
    if (!differentiated) continue;

    if (const auto* slice = node.op.as<ops::Slice>()) {
      sums[node.inputs[0].id].add(*slice, backward.gradients[0]);
      continue;
    }
    const Tensors parts = node.op.gradient(backward);
    require(!parts.empty(), "{} has no gradient", node.op.name());
    for (size_t input = 0; input < parts.size(); ++input) {
      if (parts[input].defined() && depends[node.inputs[input].id])
        sums[node.inputs[input].id].add(parts[input]);
    }
  }

  Tensors result;
  for (const Value& source : source_values) result.push_back(sums[source.id].total(source));
  return result;
}

}  // namespace plumb
