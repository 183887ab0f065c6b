#include <optional>

#include "check.h"
#include "plumb/core/device.h"
#include "trace.h"

namespace plumb {
namespace {

Types infer_outputs(const Op& op, const Tensors& inputs) {
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type());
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

Tensors apply_op(const Op& op, const Tensors& inputs) {
  const Types outputs = infer_outputs(op, inputs);
  Trace* trace = Trace::current();
  return trace != nullptr ? trace->add_node(op, inputs, outputs) : run_now(op, inputs, outputs);
}

}  // namespace plumb
