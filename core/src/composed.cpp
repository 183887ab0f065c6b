#include <fmt/format.h>
#include <numeric>

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/plan.h"

// Functions that are written with other functions, and so need no kernel or gradient rule of their own.

namespace plumb {
namespace {

/// As under PyTorch's autocast, a loss works in float32.
Tensor in_full_precision(const Tensor& x) {
  return is_half(activation_type(traced_precision())) ? cast(x, DType::float32) : x;
}

Shape without_axis(const Shape& shape, int axis) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes.erase(sizes.begin() + shape.resolve(axis));
  return Shape(sizes);
}

/// Broadcasting would hide the mistake.
void require_like(std::string_view loss, const Tensor& prediction, const Tensor& target) {
  const auto as_read = [](const Tensor& x) {
    return x.dtype() == DType::boolean ? TensorType{x.shape(), DType::float32} : widened(x.type());
  };
  require(as_read(target) == as_read(prediction), "{}({}, {}): the target must be {}", loss,
          prediction.type().text(), target.type().text(), prediction.type().text());
}

}  // namespace

Tensor unsqueeze(const TensorArg& x, int axis) {
  const int rank = x.shape().rank();
  require(axis >= -rank - 1 && axis <= rank, "unsqueeze({}): the axis must be from {} to {}, not {}",
          x.type().text(), -rank - 1, rank, axis);
  std::vector<int64_t> sizes(x.shape().begin(), x.shape().end());
  sizes.insert(sizes.begin() + (axis < 0 ? axis + rank + 1 : axis), 1);
  return reshape(x, Shape(sizes));
}

Tensor squeeze(const TensorArg& x, int axis) {
  require(x.shape()[axis] == 1, "squeeze({}): axis {} must have size 1", x.type().text(), axis);
  return reshape(x, without_axis(x.shape(), axis));
}

Tensor transpose(const TensorArg& x, int axis, int other_axis) {
  std::vector<int> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[x.shape().resolve(axis)], axes[x.shape().resolve(other_axis)]);
  return permute(x, axes);
}

Tensor stack(const Tensors& parts, int axis, const CallSite& /*site*/) {
  Tensors raised;
  for (const Tensor& part : parts) raised.push_back(unsqueeze(part, axis));
  return concat(raised, axis);
}

Tensor select(const TensorArg& x, int axis, int64_t index) {
  const int64_t size = x.shape()[axis];
  require(index >= -size && index < size, "select({}): the index on axis {} must be from {} to {}, not {}",
          x.type().text(), axis, -size, size - 1, index);
  const int64_t place = index < 0 ? index + size : index;
  return squeeze(slice(x, axis, place, place + 1), axis);
}

Tensors split_with_sizes(const TensorArg& x, const std::vector<int64_t>& sizes, int axis) {
  const auto fits = [&](int64_t size) { return size > 0 && size <= x.shape()[axis]; };
  require(std::ranges::all_of(sizes, fits) && std::reduce(sizes.begin(), sizes.end()) == x.shape()[axis],
          "split({}): the sizes [{}] must be positive and add up to that of axis {}", x.type().text(),
          fmt::join(sizes, ", "), axis);
  Tensors parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice(x, axis, begin, begin + size));
    begin += size;
  }
  return parts;
}

Tensors split(const TensorArg& x, int64_t size, int axis) {
  require(size > 0, "split({}): the size must be positive, not {}", x.type().text(), size);
  std::vector<int64_t> sizes(x.shape()[axis] / size, size);
  if (x.shape()[axis] % size != 0) sizes.push_back(x.shape()[axis] % size);
  return split_with_sizes(x, sizes, axis);
}

Tensors unbind(const TensorArg& x, int axis) {
  Tensors parts;
  for (int64_t index = 0; index < x.shape()[axis]; ++index) parts.push_back(select(x, axis, index));
  return parts;
}

Tensor l1_loss(const TensorArg& prediction, const Tensor& target) {
  require_like("l1_loss", prediction, target);
  return mean(abs(in_full_precision(prediction) - in_full_precision(target)));
}

Tensor binary_cross_entropy_with_logits(const TensorArg& logits, const Tensor& target) {
  require_like("binary_cross_entropy_with_logits", logits, target);
  const Tensor x = in_full_precision(logits);
  return mean((1 - in_full_precision(target)) * x + softplus(-x));
}

}  // namespace plumb
