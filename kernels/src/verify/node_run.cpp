#include "verify/node_run.h"

#include <map>

#include "plumb/core/reference.h"

namespace plumb::verify {

NodeRun run_on_reference(NodeInputs given) {
  NodeRun run{std::move(given)};
  const auto address_of = [](const Tensor& tensor) {
    return tensor.defined() ? tensor.storage()->data() : nullptr;
  };
  Operands operands{{}, {}, address_of(run.addend), address_of(run.gate)};
  for (int index = 0; index < std::ssize(run.inputs); ++index) {
    const Tensor& input = run.inputs[index];
    const bool is_written = input.defined() && run.node.op.writes(index);
    run.written.push_back(is_written ? input.clone() : Tensor());
    operands.inputs.push_back(address_of(is_written ? run.written.back() : input));
  }
  for (const Value& output : run.node.outputs)
    operands.outputs.push_back(address_of(run.outputs.emplace_back(Tensor::empty(output))));
  run_reference(run.node, operands);
  return run;
}

std::vector<NodeRun> run_references(const Graph& graph, const Tensors& arguments) {
  std::map<int, Tensor> values;
  for (size_t index = 0; index < arguments.size(); ++index) values[graph.inputs[index].id] = arguments[index];
  for (const State& state : graph.states) values[state.value.id] = state.tensor.clone();

  std::vector<NodeRun> runs;
  for (const Node& node : graph.nodes) {
    NodeInputs given{node, {}, values[node.epilogue.addend.id], values[node.epilogue.gate.id]};
    for (const Value& input : node.inputs) given.inputs.push_back(values[input.id]);
    const NodeRun& run = runs.emplace_back(run_on_reference(std::move(given)));
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (run.written[index].defined()) values[node.inputs[index].id] = run.written[index];
    }
    for (size_t index = 0; index < node.outputs.size(); ++index)
      values[node.outputs[index].id] = run.outputs[index];
  }
  return runs;
}

}  // namespace plumb::verify
