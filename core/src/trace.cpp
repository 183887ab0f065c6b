#include "trace.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "check.h"
#include "plumb/core/flow.h"
#include "plumb/core/inspect.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/ops/update.h"
#include "plumb/core/plan.h"
#include "plumb/core/untraced.h"

namespace plumb {
namespace {

thread_local Trace* current_trace = nullptr;
std::atomic<uint64_t> traces_begun = 0;

/// A real tensor that only the graph still holds was made by the function, which would make it anew at each
/// call. So if the step changes it, the step begins by putting its first values back.
void restart_locals(Graph& graph) {
  const Flow flow(graph);
  std::vector<Node> restarts;
  for (size_t index = 0, count = graph.states.size(); index < count; ++index) {
    if (graph.states[index].tensor.storage().use_count() > 1) continue;
    const State local = graph.states[index];
    const auto is_writer = [&](int place) {
      if (place == Flow::outside) return false;
      const Node& node = graph.nodes[place];
      for (int input = 0; input < std::ssize(node.inputs); ++input) {
        if (node.inputs[input].id == local.value.id && node.writes(input)) return true;
      }
      return false;
    };
    const std::vector<int>& readers = flow.readers[local.value.id];
    const auto writer = std::ranges::find_if(readers, is_writer);
    if (writer == readers.end()) continue;

    const Node& node = graph.nodes[*writer];
    require(!node.op.is<ops::DrawKey, ops::Update>(),
            "{} made inside a step would start again at every call{}: make it outside the step",
            node.op.is<ops::Update>() ? "a weight or an optimiser" : "a generator", node.origin.text());
    // Nothing looks at what the last call left.
    if (readers.size() == 1 || (writer == readers.begin() && node.op.is<ops::Assign>())) continue;
    State first{graph.add_value(local.value), {}};
    untraced([&] { first.tensor = local.tensor.clone(); });
    graph.states.push_back(first);
    restarts.push_back({ops::Assign{}, {local.value, first.value}, {}});
  }
  graph.nodes.insert(graph.nodes.begin(), restarts.begin(), restarts.end());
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
    restart_locals(tracer.graph);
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
