#include <algorithm>
#include <optional>

#include "check.h"
#include "plumb/core/compile.h"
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
    const std::string attributes = op.attributes();
    throw InputError(fmt::format("{}{}({}): {}", op.name(), attributes.empty() ? "" : "{" + attributes + "}",
                                 operands, error.what()));
  }
}

/// 16-bit operands may need casts, which only a plan has.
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
  if (const std::optional<IndexInput> indices = op.indices(launch.node.input_types())) {
    const Tensor on_host = inputs[indices->input].clone();
    indices->check(op.name(), on_host.shape(), on_host.data<int64_t>().data());
  }
  const auto is_16_bit = [](const TensorType& type) { return is_half(type.dtype); };
  if (std::ranges::any_of(launch.node.inputs, is_16_bit)) return run_as_step(op, inputs, device);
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

void IndexInput::check(std::string_view op, const Shape& shape, const int64_t* values) const {
  for (int64_t i = 0; i < shape.count(); ++i) {
    if (values[i] >= 0 && values[i] < limit) continue;
    throw InputError(fmt::format("{}: {} {} in row {} is out of range: it must be from 0 to {}", op, meaning,
                                 values[i], i / (shape.count() / shape[0]), limit - 1));
  }
}

Tensors apply_op(const Op& op, const Tensors& inputs, const CallSite& /*site*/) {
  const Types outputs = infer_outputs(op, inputs);
  Trace* trace = Trace::current();
  return trace != nullptr ? trace->add_node(op, inputs, outputs) : run_now(op, inputs, outputs);
}

}  // namespace plumb
