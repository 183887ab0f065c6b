#include "passes/views.h"

#include <algorithm>
#include <numeric>

#include "plumb/core/ops/movement.h"

namespace plumb {
namespace {

/// The old axes fall into runs that are contiguous, and each new axis must lie within one run.
std::optional<Shape::Index> reshaped_strides(const Value& input, const Shape& shape) {
  const Shape::Index old_strides = input.strides();
  Shape::Index strides{};
  int old_axis = input.shape.rank() - 1;
  // What is left of the current run, and the stride of its next axis.
  int64_t left = 1;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (left == 1 && shape[axis] > 1) {
      while (input.shape[old_axis] == 1) --old_axis;
      stride = old_strides[old_axis];
      for (; old_axis >= 0 && (input.shape[old_axis] == 1 || old_strides[old_axis] == left * stride);
           --old_axis)
        left *= input.shape[old_axis];
    }
    if (left % shape[axis] != 0) return std::nullopt;
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

}  // namespace

Value with_view(Value value, const View& view) {
  value.view = view;
  if (fills_buffer(value, value.shape.strides())) value.view.reset();
  return value;
}

bool fills_buffer(const Value& value, const Shape::Index& strides) {
  return value.buffer().shape.count() == value.shape.count() && value.lies_as(value.shape, strides);
}

Shape::Index dense_strides_like(const Shape& shape, const Value& model) {
  if (model.lies_as(model.shape, model.shape.strides())) return shape.strides();
  // An axis of size 1, or one that repeats, goes just outside the next, as in PyTorch's order.
  Shape::Index keys = model.strides();
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (model.shape[axis] == 1 || keys[axis] == 0) keys[axis] = axis + 1 < shape.rank() ? keys[axis + 1] : 0;
  }
  std::vector<int> inner_first(shape.rank());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::ranges::stable_sort(inner_first, {}, [&](int axis) { return keys[axis]; });

  Shape::Index strides{};
  int64_t stride = 1;
  for (const int axis : inner_first) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::optional<Value> view_through(const Op& op, const Value& input, const Shape& result) {
  View view{input.strides(), input.offset(), input.buffer().shape.count()};
  if (const auto* permutation = op.as<ops::Permute>()) {
    for (int axis = 0; axis < result.rank(); ++axis)
      view.strides[axis] = input.strides()[permutation->axes[axis]];
  } else if (const auto* slice = op.as<ops::Slice>()) {
    view.offset += slice->begin * view.strides[slice->axis];
  } else if (op.is<ops::Broadcast>()) {
    view.strides = input.strides_within(result);
  } else if (const std::optional<Shape::Index> strides = reshaped_strides(input, result)) {
    view.strides = *strides;
  } else {
    return std::nullopt;
  }
  return with_view({{result, input.dtype}, input.id}, view);
}

}  // namespace plumb
