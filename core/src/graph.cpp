#include "plumb/core/graph.h"

#include <algorithm>
#include <fmt/format.h>

#include "plumb/core/ops/elementwise.h"

namespace plumb {
namespace {

std::string list(const std::vector<Value>& values, bool with_types) {
  std::string text;
  for (const Value& value : values) {
    if (!text.empty()) text += ", ";
    text += value.present() && !value.unread ? fmt::format("%{}", value.id) : "_";
    if (with_types && value.present()) text += ": " + value.text();
    text += value.view_text();
  }
  return text;
}

}  // namespace

bool Value::lies_as(const Shape& other, const Shape::Index& other_strides) const {
  if (shape != other) return false;
  const Shape::Index own = strides();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && own[axis] != other_strides[axis]) return false;
  }
  return true;
}

void* Value::within(void* buffer) const {
  return present() ? static_cast<std::byte*>(buffer) + offset() * size_of(dtype) : nullptr;
}

std::string Value::view_text() const {
  if (!view) return {};
  return fmt::format("<{}{}>", view->offset > 0 ? fmt::format("{} + ", view->offset) : "",
                     fmt::join(std::span(view->strides).first(shape.rank()), ", "));
}

int Node::own_inputs() const {
  for (const EpilogueStep& step : epilogue) {
    for (const int operand : step.operands) {
      if (operand != EpilogueStep::result) return operand;
    }
  }
  return static_cast<int>(inputs.size());
}

InputRule Node::rule_for(int input) const {
  for (const EpilogueStep& step : epilogue) {
    const auto operand = static_cast<int>(std::ranges::find(step.operands, input) - step.operands.begin());
    if (operand < std::ssize(step.operands))
      return ops::Function::named(step.function).rule_for(operand, inputs[input].dtype);
  }
  return op.input(input, input_types());
}

std::vector<Value> Node::reads() const {
  std::vector<Value> values = inputs;
  std::erase_if(values, [](const Value& value) { return !value.present(); });
  return values;
}

bool Node::writes_state() const {
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input].present() && writes(input)) return true;
  }
  return false;
}

bool Node::uses(DType dtype) const {
  const auto has_type = [&](const Value& value) { return value.dtype == dtype; };
  return std::ranges::any_of(reads(), has_type) || std::ranges::any_of(outputs, has_type);
}

double Node::flops() const {
  Types read_outputs;
  for (const Value& output : outputs) read_outputs.push_back(output.unread ? Value{} : output);
  return op.flops(input_types(), read_outputs);
}

std::string Node::epilogue_text(const std::function<std::string(int)>& name) const {
  std::string text;
  for (const EpilogueStep& step : epilogue) {
    std::vector<std::string> operands;
    operands.reserve(step.operands.size());
    for (const int operand : step.operands)
      operands.push_back(operand == EpilogueStep::result ? "_" : name(operand));
    text += fmt::format(" +{}({})", step.function, fmt::join(operands, ", "));
  }
  return text;
}

std::string Node::text() const {
  std::string text = op.text() + "(" + list({inputs.begin(), inputs.begin() + own_inputs()}, false) + ")";
  if (tf32) text += " tf32";
  if (refreshes) text += " if stale";
  text += epilogue_text([&](int input) { return list({inputs[input]}, false); });
  if (!outputs.empty()) text += " -> " + list(outputs, true);
  return text + origin.text();
}

double Graph::flops() const {
  double total = 0;
  for (const Node& node : nodes) total += node.flops();
  return total;
}

std::string Graph::text() const {
  std::string text = "inputs " + list(inputs, true) + "\n";
  for (const State& state : states) text += "state " + list({state.value}, true) + "\n";
  for (const Node& node : nodes) text += node.text() + "\n";
  return text + "outputs " + list(outputs, false) + "\n";
}

}  // namespace plumb
