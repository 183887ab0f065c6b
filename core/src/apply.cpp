#include <algorithm>
#include <cmath>
#include <optional>

#include "check.h"
#include "plumb/core/compile.h"
#include "plumb/core/elementwise.h"
#include "plumb/core/index_check.h"
#include "trace.h"

namespace plumb {
namespace {

Types infer_outputs(const Op& op, const Tensors& inputs) {
  Types types;
  for (const Tensor& input : inputs) types.push_back(widened(input.type()));
  try {
    return op.infer(types);
  } catch (const InputError& error) {
    std::string operands;
    for (const TensorType& type : types) operands += (operands.empty() ? "" : ", ") + type.text();
    throw InputError(fmt::format("{}({}): {}", op.text(), operands, error.what()));
  }
}

/// An op that refuses masks gets their ones and zeros instead, as floats or else as classes.
Tensors with_masks_as_numbers(const Op& op, Tensors inputs) {
  const auto is_mask = [&](int index) {
    return inputs[index].dtype() == DType::boolean && !op.writes(index);
  };
  const auto takes_masks_as = [&](DType dtype) {
    Types types;
    for (int index = 0; index < std::ssize(inputs); ++index)
      types.push_back(is_mask(index) ? TensorType{inputs[index].shape(), dtype}
                                     : widened(inputs[index].type()));
    try {
      op.infer(types);
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  if (std::ranges::count(inputs, DType::boolean, &Tensor::dtype) == 0) return inputs;
  for (const DType dtype : {DType::boolean, DType::float32, DType::float64, DType::int64}) {
    if (!takes_masks_as(dtype)) continue;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (is_mask(index) && dtype != DType::boolean) inputs[index] = cast(inputs[index], dtype);
    }
    break;
  }
  return inputs;
}

/// Whether the operands may need casts or copies, which only a plan has.
bool needs_plan(const Node& node, const Types& results) {
  const auto is_in_order = [](const TensorType& type) { return type.shape.is_row_major(); };
  if (node.uses(DType::float16) || node.uses(DType::bfloat16) || node.op.layout() == Layout::view)
    return true;
  return node.op.layout() == Layout::row_major &&
         !(std::ranges::all_of(node.inputs, is_in_order) && std::ranges::all_of(results, is_in_order));
}

Tensors run_as_step(const Op& op, const Tensors& inputs, Device& device) {
  Step step({std::shared_ptr<void>(), &device},
            [&](const Tensors& /*none*/) { return apply_op(op, inputs); });
  Tensors outputs = step.run({});
  device.synchronize();
  return outputs;
}

Tensors run_now(const Op& op, const Tensors& inputs, const Types& types) {
  Device& device = DeviceScope::current();
  Graph values;
  Launch launch{{op, {}, {}}, {}, {}};
  for (const Tensor& input : inputs) {
    require(!input.is_traced(), "{}: a traced tensor was used after its trace; return it from the step",
            op.name());
    if (input.defined()) input.storage()->move_to(device.memory());
    launch.node.inputs.push_back(values.add_value(input.type()));
    launch.operands.inputs.push_back(input.defined() ? input.storage()->data() : nullptr);
  }
  for (const IndexCheck& check : IndexCheck::of(launch.node))
    check(inputs[check.input].clone().storage()->data());
  if (needs_plan(launch.node, types)) return run_as_step(op, inputs, device);

  Tensors outputs;
  for (const TensorType& type : types) {
    launch.node.outputs.push_back(values.add_value(type));
    launch.operands.outputs.push_back(
        outputs.emplace_back(Tensor::empty(type, device.memory())).storage()->data());
  }
  launch.kernel = device.choose(launch.node);
  const Storage workspace(device.memory(), launch.kernel.workspace_bytes);
  launch.operands.workspace = workspace.data();
  const Device::Replay replay = device.record({std::move(launch)});
  replay();
  device.synchronize();
  return outputs;
}

}  // namespace

InputRule InputRule::factor(int64_t terms) {
  const double size = 1 / std::sqrt(static_cast<double>(terms));
  return {activation, -size, size};
}

std::string Op::text() const {
  const std::string listed = attributes();
  return listed.empty() ? std::string(name()) : fmt::format("{}{{{}}}", name(), listed);
}

Tensors apply_op(const Op& op, const Tensors& inputs, const CallSite& /*site*/) {
  const Tensors operands = with_masks_as_numbers(op, inputs);
  const Types outputs = infer_outputs(op, operands);
  Trace* trace = Trace::current();
  return trace != nullptr ? trace->add_node(op, operands, outputs) : run_now(op, operands, outputs);
}

}  // namespace plumb
