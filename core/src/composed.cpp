#include <fmt/format.h>
#include <numbers>
#include <numeric>

#include "check.h"
#include "plumb/core/attention.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/convert.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/plan.h"

// Functions that are written with other functions, and so need no kernel or gradient rule of their own.

namespace plumb {
namespace {

/// Kernels may count in float32.
constexpr int64_t exact_floats = int64_t{1} << 24;

/// As under PyTorch's autocast, what exponentiates or is a loss works in float32.
Tensor in_full_precision(const Tensor& x) {
  return is_half(activation_type(traced_precision())) ? apply_op(ops::Cast{DType::float32}, {x})[0] : x;
}

Shape without_axis(const Shape& shape, int axis) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes.erase(sizes.begin() + shape.resolve(axis));
  return Shape(sizes);
}

/// Ties share the gradient, and NaN wins.
Tensor either(const Tensor& a_wins, const Tensor& a, const Tensor& b_wins, const Tensor& b) {
  return where(a_wins, a, where(b_wins, b, a * 0.5 + b * 0.5));
}

/// Broadcasting would hide the mistake.
void require_like(std::string_view loss, const Tensor& prediction, const Tensor& target) {
  require(widened(target.type()) == widened(prediction.type()), "{}({}, {}): the target must be {}", loss,
          prediction.type().text(), target.type().text(), prediction.type().text());
}

/// Otherwise the error would name an op that the user never called.
void require_mask(std::string_view function, const Tensor& mask, const Tensor& x) {
  for (int axis = -1; axis >= -std::min(mask.shape().rank(), x.shape().rank()); --axis) {
    require(mask.shape()[axis] == x.shape()[axis] || mask.shape()[axis] == 1 || x.shape()[axis] == 1,
            "{}: a mask of {} does not broadcast with {}; unsqueeze() adds an axis", function,
            mask.shape().text(), x.shape().text());
  }
}

}  // namespace

Tensor where(const TensorArg& mask, const Tensor& a, const Tensor& b) {
  for (const Tensor& values : {a, b}) require_mask("where", mask, values);
  // Gates, since multiplying by 0 would let NaN through.
  const ops::Binary gate{ops::Binary::relu_grad};
  return apply_op(gate, {a, as_float(mask)})[0] + apply_op(gate, {b, mask <= 0})[0];
}

Tensor abs(const TensorArg& x) { return relu(x) + relu(-x); }
Tensor square(const TensorArg& x) { return x * x; }
Tensor maximum(const TensorArg& a, const Tensor& b) { return either(a > b, a, b > a, b); }
Tensor minimum(const TensorArg& a, const Tensor& b) { return either(a < b, a, b < a, b); }

Tensor clamp(const TensorArg& x, double low, double high) {
  require(low <= high, "clamp: the low bound, {}, must not be above the high one, {}", low, high);
  return masked_fill(masked_fill(x, x < low, low), x > high, high);
}

Tensor masked_fill(const TensorArg& x, const Tensor& mask, double value) {
  require_mask("masked_fill", mask, x);
  return where(mask, constant({{}, x.dtype()}, value), x);
}

Tensor leaky_relu(const TensorArg& x, double negative_slope) { return where(x > 0, x, x * negative_slope); }
Tensor silu(const TensorArg& x) { return x * sigmoid(x); }
Tensor gelu(const TensorArg& x) { return x * (0.5 * erf(x / std::numbers::sqrt2) + 0.5); }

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

Tensor one_hot(const TensorArg& ids, int64_t classes) {
  require(ids.dtype() == DType::int64 && classes >= 1 && classes <= exact_floats,
          "one_hot({}, {}): it takes int64 ids, and from 1 to {} classes", ids.type().text(), classes,
          exact_floats);
  return eq(unsqueeze(apply_op(ops::Convert{DType::float32, classes}, {ids})[0], -1), arange(classes));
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
