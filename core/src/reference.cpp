#include "plumb/core/reference.h"

#include <algorithm>

#include "indexing.h"
#include "plumb/core/ops/elementwise.h"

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

Array read_operand(const Value& value, const void* first, const Shape::Index& order) {
  if (first == nullptr) return {};
  Array array = value.lies_as(value.shape, order) ? to_array(value, first) : Array(value.shape);
  array.strides = order;
  if (value.lies_as(value.shape, order)) return array;
  with_type(value.dtype, nullptr, [&, strides = value.strides()]<class T>(T* /*type*/) {
    for_each_index(value.shape, [&](const Shape::Index& index) {
      array.values[offset_of(index, order)] =
          static_cast<double>(static_cast<const T*>(first)[offset_of(index, strides)]);
    });
  });
  return array;
}

void write_operand(const Array& array, const Value& value, void* first) {
  if (value.lies_as(value.shape, array.strides)) return from_array(array, value.dtype, first);
  with_type(value.dtype, first, [&, strides = value.strides()]<class T>(T* values) {
    for_each_index(value.shape, [&](const Shape::Index& index) {
      values[offset_of(index, strides)] = static_cast<T>(array.values[offset_of(index, array.strides)]);
    });
  });
}

void run_reference(const Node& node, const Operands& operands) {
  const auto order_of = [&](const Value& value) {
    return node.op.layout() == Layout::as_tensor ? value.shape.strides() : value.shape.row_major_strides();
  };
  const auto read = [&](const Value& value, const void* first) {
    return read_operand(value, first, order_of(value));
  };
  Arrays inputs;
  for (size_t index = 0; index < node.inputs.size(); ++index)
    inputs.push_back(read(node.inputs[index], operands.inputs[index]));
  Arrays outputs;
  for (const Value& output : node.outputs) outputs.emplace_back(output.shape, order_of(output));
  const auto own_end = inputs.begin() + node.own_inputs();
  Arrays later(std::make_move_iterator(own_end), std::make_move_iterator(inputs.end()));
  inputs.erase(own_end, inputs.end());
  node.op.reference(inputs, outputs);

  for (const EpilogueStep& step : node.epilogue) {
    Arrays in;
    for (const int place : step.operands)
      in.push_back(place == EpilogueStep::result ? outputs[0] : std::move(later[place - inputs.size()]));
    ops::Elementwise{step.function, node.uses(DType::float64) ? DType::float64 : DType::float32}.reference(
        in, outputs);
  }

  for (size_t index = 0; index < outputs.size(); ++index) {
    write_operand(outputs[index], node.outputs[index], operands.outputs[index]);
  }
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (inputs[index].present() && node.writes(index)) {
      write_operand(inputs[index], node.inputs[index], operands.inputs[index]);
    }
  }
}

}  // namespace plumb
