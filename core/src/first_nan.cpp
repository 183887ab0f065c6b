#include "first_nan.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "check.h"
#include "plumb/core/ops/collective.h"
#include "plumb/core/reference.h"

namespace plumb {
namespace {

bool holds_nan(Device& device, const Value& value, const void* first) {
  if (!is_floating(value.dtype) || value.unread) return false;
  const Tensor on_host = Tensor::empty(value.buffer());
  void* const copy = value.within(on_host.storage()->data());
  device.memory()->copy(copy, first, on_host.type().bytes() - value.offset() * size_of(value.dtype));
  return std::ranges::any_of(read_operand(value, copy, value.shape.strides()).values,
                             [](double number) { return std::isnan(number); });
}

}  // namespace

std::optional<NanSource> first_nan(Device& device, const Graph& graph, const std::vector<Launch>& launches) {
  require(std::ranges::none_of(graph.nodes, [](const Node& node) { return node.op.is<ops::StartSum>(); }),
          "find_nan would leave the other ranks waiting; use it in one process");
  // By value id, for what comes from outside the step.
  std::vector<std::string> outside(graph.value_count);
  for (const State& state : graph.states) outside[state.value.id] = "a weight or other state";
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    if (graph.inputs[index].present()) outside[graph.inputs[index].id] = fmt::format("input {}", index);
  }

  for (const Launch& launch : launches) {
    const Node& node = launch.node;
    // Afterwards it may have changed its inputs.
    std::optional<std::string> brought;
    for (size_t index = 0; index < node.inputs.size() && !brought; ++index) {
      const Value& input = node.inputs[index];
      if (input.present() && !outside[input.id].empty() &&
          holds_nan(device, input, launch.operands.inputs[index]))
        brought = fmt::format("{}, {}, read by {}", outside[input.id], input.text(), node.text());
    }

    const Device::Replay replay = device.record({launch});
    replay();
    device.synchronize();
    // A NaN that a node passes over, as in a cache's unused part, does no harm.
    bool has_nan = false;
    for (int index = 0; index < std::ssize(node.outputs); ++index) {
      has_nan = has_nan || (index != node.op.private_output() &&
                            holds_nan(device, node.outputs[index], launch.operands.outputs[index]));
    }
    for (int index = 0; index < std::ssize(node.inputs); ++index)
      has_nan = has_nan ||
                (node.writes(index) && holds_nan(device, node.inputs[index], launch.operands.inputs[index]));
    if (has_nan) return NanSource{brought.value_or(node.text()), node.origin};
  }
  return std::nullopt;
}

}  // namespace plumb
