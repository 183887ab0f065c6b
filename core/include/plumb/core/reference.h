#pragma once

#include "plumb/core/device.h"

namespace plumb {

/// Host values as float64. A null address gives an absent array.
Array to_array(const TensorType& type, const void* address);
void from_array(const Array& array, DType dtype, void* address);
/// The same for an operand that may be a view, from the address of its first value. The array has strides
/// `order`.
Array read_operand(const Value& value, const void* first, const Shape::Index& order);
void write_operand(const Array& array, const Value& value, void* first);

/// Computes a node, epilogue included, with its op's float64 reference, on operands in host memory.
void run_reference(const Node& node, const Operands& operands);

}  // namespace plumb
