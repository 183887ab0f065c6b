#include <numbers>
#include <numeric>

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/plan.h"

// Functions that are written with other functions, and so need no kernel or gradient rule of their own.

namespace plumb {
namespace {

/// As under PyTorch's autocast, what exponentiates or is a loss works in float32.
Tensor in_full_precision(const Tensor& x) {
  return is_half(activation_type(traced_precision())) ? apply_op(ops::Cast{DType::float32}, {x})[0] : x;
}

Shape without_axis(const Shape& shape, int axis) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes.erase(sizes.begin() + shape.resolve(axis));
  return Shape(sizes);
}

/// Output 0 of a max pool whose window is the whole axis has the values, and output 1 their places.
Tensor pool_along(const Tensor& x, int axis, bool keep_axis, int output) {
  const Shape& shape = x.shape();
  const int64_t size = shape[axis];
  const int64_t before =
      std::accumulate(shape.begin(), shape.begin() + shape.resolve(axis), int64_t{1}, std::multiplies());
  const Tensor maps = reshape(x, {before, 1, size, shape.count() / before / size});
  const Tensors pooled =
      apply_op(ops::MaxPool{{PoolGeometry::of(maps.shape(), {.kernel = {size, 1}})}}, {maps});
  return reshape(pooled[output], keep_axis ? shape.with(axis, 1) : without_axis(shape, axis));
}

/// Its exponentials cannot overflow.
Tensor less_its_maximum(const Tensor& x, int axis) {
  const Tensor wide = in_full_precision(x);
  return wide - detach(max(wide, axis, /*keep_axis=*/true));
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

}  // namespace

Tensor abs(const TensorArg& x) { return relu(x) + relu(-x); }
Tensor square(const TensorArg& x) { return x * x; }
Tensor maximum(const TensorArg& a, const Tensor& b) { return either(a > b, a, b > a, b); }
Tensor minimum(const TensorArg& a, const Tensor& b) { return either(a < b, a, b < a, b); }

Tensor clamp(const TensorArg& x, double low, double high) {
  require(low <= high, "clamp: the low bound, {}, must not be above the high one, {}", low, high);
  return masked_fill(masked_fill(x, x < low, low), x > high, high);
}

Tensor masked_fill(const TensorArg& x, const Tensor& mask, double value) {
  return where(mask, constant({{}, x.dtype()}, value), x);
}

Tensor leaky_relu(const TensorArg& x, double negative_slope) { return where(x > 0, x, x * negative_slope); }
Tensor silu(const TensorArg& x) { return x * sigmoid(x); }
Tensor gelu(const TensorArg& x) { return x * (0.5 * erf(x / std::numbers::sqrt2) + 0.5); }

Tensor softmax(const TensorArg& x, int axis) {
  const Tensor powers = exp(less_its_maximum(x, axis));
  return powers / sum(powers, {axis}, /*keep_axes=*/true);
}

Tensor log_softmax(const TensorArg& x, int axis) {
  const Tensor shifted = less_its_maximum(x, axis);
  return shifted - log(sum(exp(shifted), {axis}, /*keep_axes=*/true));
}

Tensor max(const TensorArg& x, int axis, bool keep_axis) { return pool_along(x, axis, keep_axis, 0); }
Tensor argmax(const TensorArg& x, int axis, bool keep_axis) { return pool_along(x, axis, keep_axis, 1); }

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

Tensor one_hot(const TensorArg& ids, int64_t classes) {
  const Tensor identity = Tensor::zeros({classes, classes});
  // Not data(), which a trace forbids.
  auto* const values = static_cast<float*>(identity.storage()->data());
  for (int64_t row = 0; row < classes; ++row) values[row * classes + row] = 1;
  return embedding(ids, identity);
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
