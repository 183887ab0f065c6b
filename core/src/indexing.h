#pragma once

#include <numeric>

#include "plumb/core/error.h"
#include "plumb/core/half.h"
#include "plumb/core/shape.h"

namespace plumb {

inline int64_t offset_of(const Shape::Index& index, const Shape::Index& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

/// Calls visit(index) for every index of the shape, in PyTorch's order.
template <class Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Shape::Index index{};
  for (int64_t left = shape.count(); left > 0; --left) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape.begin()[axis]; --axis)
      index[axis] = 0;
  }
}

/// Calls visit(typed pointer) for untyped values of the given element type.
template <class Visit>
void with_type(DType dtype, void* values, const Visit& visit) {
  switch (dtype) {
    case DType::float32:
      return visit(static_cast<float*>(values));
    case DType::float64:
      return visit(static_cast<double*>(values));
    case DType::int32:
      return visit(static_cast<int32_t*>(values));
    case DType::int64:
      return visit(static_cast<int64_t*>(values));
    case DType::uint8:
      return visit(static_cast<uint8_t*>(values));
    case DType::float16:
      return visit(static_cast<Float16*>(values));
    case DType::bfloat16:
      return visit(static_cast<BFloat16*>(values));
    case DType::boolean:
      return visit(static_cast<bool*>(values));
    case DType::none:
      throw InputError("the tensor is undefined");
  }
}

}  // namespace plumb
