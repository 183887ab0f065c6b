#include "trace.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "check.h"
#include "plumb/core/flow.h"
#include "plumb/core/inspect.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/plan.h"
#include "plumb/core/untraced.h"

namespace plumb {
namespace {

thread_local Trace* current_trace = nullptr;
std::atomic<uint64_t> traces_begun = 0;

/// A real tensor that only the graph still holds was made by the function, which would make it anew at each
/// call. A replay would instead go on from what the last one left in it.
void refuse_writes_to_locals(const Graph& graph) {
  std::vector<bool> is_local(graph.value_count);
  for (const State& state : graph.states) is_local[state.value.id] = state.tensor.storage().use_count() == 1;
  const Flow flow(graph);
  for (const Node& node : graph.nodes) {
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const Value& value = node.inputs[input];
      if (!value.present() || !is_local[value.id] || !node.op.writes(input)) continue;
      // Running statistics that nothing else reads change no result.
      require(
          node.op.is<ops::BatchNorm>() && flow.readers[value.id].size() == 1,
          "{}{} changes a tensor of {} that was made inside the step, and so would keep its values from call "
          "to call: make it outside the step, or compute a new value instead, as in total = total + x",
          node.op.name(), node.origin.text(), value.text());
    }
  }
}

}  // namespace

Trace::Trace() : id_(++traces_begun) {
  require(current_trace == nullptr, "a step cannot be traced inside another; call its function instead");
  current_trace = this;
}

Trace::~Trace() { current_trace = nullptr; }

Trace* Trace::current() { return current_trace; }

Value Trace::value_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  if (tensor.is_traced()) {
    require(tensor.trace_ == id_, "a tensor kept from another trace was used; keep values with assign()");
    return {tensor.type(), tensor.value_};
  }
  const auto [entry, is_new] = states_.try_emplace(tensor.storage().get());
  if (is_new) {
    entry->second = graph.add_value(tensor.type());
    graph.states.push_back({entry->second, tensor});
  }
  return {widened(entry->second), entry->second.id};
}

Tensor Trace::tensor_of(const Value& value) const {
  Tensor tensor;
  if (value.present()) {
    tensor.traced_type_ = widened(value);
    tensor.trace_ = id_;
    tensor.value_ = value.id;
  }
  return tensor;
}

Tensors Trace::tensors_of(const std::vector<Value>& values) const {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(tensor_of(value));
  return tensors;
}

Tensors Trace::add_node(const Op& op, const Tensors& inputs, const Types& outputs) {
  Node node{.op = op, .inputs = {}, .outputs = {}, .origin = ModuleScope::origin()};
  for (int input = 0; input < std::ssize(inputs); ++input) {
    require(!op.writes(input) || !inputs[input].is_traced(),
            "{} changes its operand {} in place, so that must be a real tensor made outside the step",
            op.name(), input);
    node.inputs.push_back(value_of(inputs[input]));
  }
  for (const TensorType& type : outputs) node.outputs.push_back(graph.add_value(widened(type)));
  return tensors_of(graph.nodes.emplace_back(std::move(node)).outputs);
}

Graph trace(const StepFunction& function, const Types& inputs, Precision precision) {
  const auto is_current = [](const State& state) { return state.tensor.type() == state.value; };
  // Once more if the function, in untraced(), changed the type of state that it had already used.
  while (true) {
    Trace tracer;
    tracer.graph.precision = precision;
    for (const TensorType& type : inputs) tracer.graph.inputs.push_back(tracer.graph.add_value(type));
    for (const Tensor& output : function(tracer.tensors_of(tracer.graph.inputs))) {
      tracer.graph.outputs.push_back(tracer.value_of(output));
    }
    if (!std::ranges::all_of(tracer.graph.states, is_current)) continue;
    refuse_writes_to_locals(tracer.graph);
    return std::move(tracer.graph);
  }
}

void untraced(const std::function<void()>& body) {
  const auto resume = [](Trace* suspended) { current_trace = suspended; };
  const std::unique_ptr<Trace, decltype(resume)> suspended(std::exchange(current_trace, nullptr));
  body();
}

Precision traced_precision() {
  return current_trace != nullptr ? current_trace->graph.precision : Precision::fp32;
}

}  // namespace plumb
