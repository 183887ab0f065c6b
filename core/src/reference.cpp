#include "plumb/core/reference.h"

#include <algorithm>

#include "indexing.h"

namespace plumb {

Array to_array(const TensorType& type, const void* address) {
  if (address == nullptr) return {};
  Array array(type.shape);
  with_type(type.dtype, nullptr, [&]<class T>(T* /*type*/) {
    const T* values = static_cast<const T*>(address);
    std::transform(values, values + type.shape.count(), array.values.begin(),
                   [](T value) { return static_cast<double>(value); });
  });
  return array;
}

void from_array(const Array& array, DType dtype, void* address) {
  with_type(dtype, address, [&]<class T>(T* values) {
    std::ranges::transform(array.values, values, [](double value) { return static_cast<T>(value); });
  });
}

void run_reference(const Node& node, const Operands& operands) {
  Arrays inputs;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    inputs.push_back(to_array(node.inputs[index], operands.inputs[index]));
  }
  Arrays outputs;
  for (const Value& output : node.outputs) outputs.emplace_back(output.shape);
  node.op.reference(inputs, outputs);

  if (!node.epilogue.empty()) {
    const Array addend = to_array(node.epilogue.addend, operands.addend);
    const Array gate = to_array(node.epilogue.gate, operands.gate);
    for (size_t index = 0; index < outputs[0].values.size(); ++index) {
      double& value = outputs[0].values[index];
      if (addend.present()) value += addend.values[index];
      if (node.epilogue.relu && value < 0) value = 0;
      if (gate.present() && gate.values[index] <= 0) value = 0;
    }
  }

  for (size_t index = 0; index < outputs.size(); ++index) {
    from_array(outputs[index], node.outputs[index].dtype, operands.outputs[index]);
  }
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (inputs[index].present() && node.op.writes(index)) {
      from_array(inputs[index], node.inputs[index].dtype, operands.inputs[index]);
    }
  }
}

}  // namespace plumb
