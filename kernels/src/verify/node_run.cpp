#include "verify/node_run.h"

#include <map>

#include "plumb/core/reference.h"

namespace plumb::verify {

NodeRun run_on_reference(NodeInputs given) {
  NodeRun run{std::move(given)};
  const auto address_of = [](const Tensor& tensor) {
    return tensor.defined() ? tensor.storage()->data() : nullptr;
  };
  Operands operands;
  for (int index = 0; index < std::ssize(run.inputs); ++index) {
    const Tensor& input = run.inputs[index];
    const bool is_written = input.defined() && run.node.writes(index);
    run.written.push_back(is_written ? input.clone() : Tensor());
    operands.inputs.push_back(
        run.node.inputs[index].within(address_of(is_written ? run.written.back() : input)));
  }
  for (const Value& output : run.node.outputs)
    operands.outputs.push_back(address_of(run.outputs.emplace_back(Tensor::empty(output.buffer()))));
  run_reference(run.node, operands);
  return run;
}

NodeInputs without_views(NodeInputs given) {
  for (size_t index = 0; index < given.inputs.size(); ++index) {
    Value& value = given.node.inputs[index];
    if (!value.view) continue;
    Tensor& tensor = given.inputs[index];
    const Array array = read_operand(value, value.within(tensor.storage()->data()), value.shape.strides());
    value.view.reset();
    tensor = Tensor::empty(value);
    from_array(array, value.dtype, tensor.storage()->data());
  }
  for (Value& output : given.node.outputs) output.view.reset();
  return given;
}

NodeRun with_views(const NodeRun& plain, NodeInputs given) {
  const auto store = [](const Tensor& from, const Value& value, const Tensor& buffer) {
    write_operand(to_array(from.type(), from.storage()->data()), value,
                  value.within(buffer.storage()->data()));
    return buffer;
  };
  NodeRun run{std::move(given), plain.outputs, plain.written};
  for (size_t index = 0; index < run.inputs.size(); ++index) {
    if (run.node.inputs[index].view) store(plain.inputs[index], run.node.inputs[index], run.inputs[index]);
  }
  for (size_t index = 0; index < run.outputs.size(); ++index) {
    const Value& output = run.node.outputs[index];
    if (output.view) run.outputs[index] = store(plain.outputs[index], output, Tensor::empty(output.buffer()));
  }
  return run;
}

std::vector<NodeRun> run_references(const Graph& graph, const Tensors& arguments) {
  std::map<int, Tensor> values;
  for (size_t index = 0; index < arguments.size(); ++index) values[graph.inputs[index].id] = arguments[index];
  for (const State& state : graph.states) values[state.value.id] = state.tensor.clone();

  // Its readers may see one buffer in different shapes.
  const auto buffer_of = [&](const Value& value) {
    return value.present() ? Tensor::over(value.buffer(), values.at(value.id).storage()->block()) : Tensor();
  };

  std::vector<NodeRun> runs;
  for (const Node& node : graph.nodes) {
    NodeInputs given{node, {}};
    for (const Value& input : node.inputs) given.inputs.push_back(buffer_of(input));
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
