#include <algorithm>

#include "axes.h"
#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"

// Inside a step slices are views, so each axis costs one copy.

namespace plumb {
namespace {

/// The `size` places that go before the axis, or after it.
Tensor border(const Tensor& x, int axis, int64_t size, bool before, const PadOptions& options) {
  const int64_t length = x.shape()[axis];
  const Shape shape = x.shape().with(axis, size);
  const auto part = [&](int64_t begin, int64_t count) { return slice(x, axis, begin, begin + count); };
  switch (options.mode) {
    case PadMode::reflect:
      require(size < length, "pad: a reflection of {} needs more than the {} values on axis {}", size, length,
              axis);
      return flip(part(before ? 1 : length - 1 - size, size), {axis});
    case PadMode::replicate:
      return broadcast_to(part(before ? 0 : length - 1, 1), shape);
    case PadMode::circular:
      require(size <= length, "pad: {} would wrap more than once around the {} values on axis {}", size,
              length, axis);
      return part(before ? length - size : 0, size);
    case PadMode::constant:
      break;
  }
  return constant({shape, x.dtype()}, options.value);
}

Tensor with_borders(const Tensor& x, int axis, int64_t before, int64_t after, const PadOptions& options) {
  if (before <= 0 && after <= 0) return x;
  Tensors parts{x};
  if (before > 0) parts.insert(parts.begin(), border(x, axis, before, /*before=*/true, options));
  if (after > 0) parts.push_back(border(x, axis, after, /*before=*/false, options));
  return concat(parts, axis);
}

Tensor without_ends(const Tensor& x, int axis, int64_t before, int64_t after) {
  if (before >= 0 && after >= 0) return x;
  const int64_t begin = std::max<int64_t>(-before, 0);
  const int64_t end = x.shape()[axis] + std::min<int64_t>(after, 0);
  require(begin < end, "pad: the sizes {} and {} leave nothing of axis {}", before, after, axis);
  return slice(x, axis, begin, end);
}

/// Outside a step, no function hands back the very tensor that it was given.
Tensor unshared(const Tensor& result, const Tensor& x) {
  return !result.is_traced() && result.storage() == x.storage() ? reshape(x, x.shape()) : result;
}

}  // namespace

Tensor pad(const TensorArg& x, const std::vector<int64_t>& sizes, const PadOptions& options) {
  require(x.defined(), "pad: the tensor is undefined");
  const int rank = x.shape().rank();
  require(sizes.size() % 2 == 0 && std::ssize(sizes) <= 2 * rank,
          "pad({}): it takes up to {} pairs of sizes, not {} sizes", x.type().text(), rank, sizes.size());
  require(options.mode == PadMode::constant || options.value == 0,
          "pad: only the constant mode takes a value, such as {}", options.value);
  for (const int64_t size : sizes)
    require(size >= -Shape::max_values && size <= Shape::max_values, "pad: the size {} is too large", size);
  Tensor result = x;
  for (int pair = 0; pair < std::ssize(sizes) / 2; ++pair) {
    const int axis = rank - 1 - pair;
    const int64_t before = sizes[2 * pair];
    const int64_t after = sizes[2 * pair + 1];
    // As in PyTorch, only a circle closes around what is left.
    result = options.mode == PadMode::circular
                 ? with_borders(without_ends(result, axis, before, after), axis, before, after, options)
                 : without_ends(with_borders(result, axis, before, after, options), axis, before, after);
  }
  return unshared(result, x);
}

Tensor roll(const TensorArg& x, const std::vector<int64_t>& shifts, const std::vector<int>& axes) {
  require(!axes.empty() && shifts.size() == axes.size(),
          "roll: it takes one shift for each of one or more axes, not {} for {}", shifts.size(), axes.size());
  Tensor result = x;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axis_of("roll", x, axes[i]);
    const int64_t length = x.shape()[axis];
    const int64_t cut = (length - shifts[i] % length) % length;
    if (cut > 0) result = concat({slice(result, axis, cut, length), slice(result, axis, 0, cut)}, axis);
  }
  return unshared(result, x);
}

Tensor roll(const TensorArg& x, int64_t shift, int axis) {
  return roll(x, std::vector{shift}, std::vector{axis});
}

}  // namespace plumb
