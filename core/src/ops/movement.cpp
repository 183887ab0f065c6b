#include "plumb/core/ops/movement.h"

#include <algorithm>
#include <fmt/format.h>

#include "check.h"
#include "indexing.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace ops {
namespace {

/// Fills `to` from `from`, where to's index i is at offset first + i . strides.
void gather(const Array& from, const Shape::Index& strides, int64_t first, Array& to) {
  for_each_index(to.shape, [&](const Shape::Index& index) {
    to.values[offset_of(index, to.strides)] = from.values[first + offset_of(index, strides)];
  });
}

const TensorType& only_operand(const Types& in) {
  require(in.size() == 1 && in[0].present(), "it takes one defined operand");
  return in[0];
}

}  // namespace

Types Fill::infer(const Types& /*in*/) const {
  require(type.present(), "it needs an element type");
  return {type};
}

void Fill::reference(Arrays& /*in*/, Arrays& out) const { std::ranges::fill(out[0].values, value); }

std::string Fill::attributes() const { return fmt::format("{}", value); }

Types Assign::infer(const Types& in) {
  require(in.at(0).present(), "the target must be defined");
  require_type(in.at(1), in[0], "the value");
  return {};
}

void Assign::reference(Arrays& in, Arrays& /*out*/) { in[0].values = in[1].values; }

Types Accumulate::infer(const Types& in) {
  require(takes(in.at(0)), "the state must be one float32 or int64 value");
  require_optional(in.at(1), in[0], "the term");
  require(!in[1].present() || in[0].dtype == DType::float32, "only a float32 total takes a term");
  return {};
}

void Accumulate::reference(Arrays& in, Arrays& /*out*/) const {
  in[0].values[0] += factor * (in[1].present() ? in[1].values[0] : 1);
}

std::string Accumulate::attributes() const { return fmt::format("{}", factor); }

Types Reshape::infer(const Types& in) const {
  require(only_operand(in).shape.count() == shape.count(), "{} has another number of values", shape.text());
  return {{shape, in[0].dtype}};
}

void Reshape::reference(Arrays& in, Arrays& out) {
  std::vector<double> ordered;
  for_each_index(in[0].shape, [&](const Shape::Index& index) {
    ordered.push_back(in[0].values[offset_of(index, in[0].strides)]);
  });
  size_t next = 0;
  for_each_index(out[0].shape, [&](const Shape::Index& index) {
    out[0].values[offset_of(index, out[0].strides)] = ordered[next++];
  });
}

Tensors Reshape::gradient(const Backward& backward) const {
  return {stops_gradient ? Tensor() : reshape(backward.gradients[0], backward.inputs[0].shape())};
}

Types Broadcast::infer(const Types& in) const {
  require(broadcast_shapes(only_operand(in).shape, shape) == shape, "it does not broadcast to {}",
          shape.text());
  return {{shape, in[0].dtype}};
}

void Broadcast::reference(Arrays& in, Arrays& out) {
  gather(in[0], in[0].strides_within(out[0].shape), 0, out[0]);
}

Tensors Broadcast::gradient(const Backward& backward) {
  return {sum_to(backward.gradients[0], backward.inputs[0].shape())};
}

Types Permute::infer(const Types& in) const {
  std::vector<int> all(only_operand(in).shape.rank());
  std::iota(all.begin(), all.end(), 0);
  require(std::ranges::is_permutation(axes, all), "each axis must be named once");
  std::vector<int64_t> sizes;
  sizes.reserve(axes.size());
  for (const int axis : axes) sizes.push_back(in[0].shape[axis]);
  return {{Shape(sizes), in[0].dtype}};
}

void Permute::reference(Arrays& in, Arrays& out) const {
  Shape::Index strides{};
  for (size_t axis = 0; axis < axes.size(); ++axis) strides[axis] = in[0].strides[axes[axis]];
  gather(in[0], strides, 0, out[0]);
}

Tensors Permute::gradient(const Backward& backward) const {
  std::vector<int> inverse(axes.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis) inverse[axes[axis]] = axis;
  return {permute(backward.gradients[0], inverse)};
}

std::string Permute::attributes() const { return fmt::format("{}", fmt::join(axes, ", ")); }

Types Concat::infer(const Types& in) const {
  int64_t total = 0;
  for (const TensorType& part : in) {
    require(part.dtype == in[0].dtype && part.shape.with(axis, 1) == in[0].shape.with(axis, 1),
            "the parts may differ only along axis {}", axis);
    total += part.shape[axis];
  }
  return {{in.at(0).shape.with(axis, total), in[0].dtype}};
}

void Concat::reference(Arrays& in, Arrays& out) const {
  int64_t first = 0;
  for (const Array& part : in) {
    for_each_index(part.shape, [&](const Shape::Index& index) {
      out[0].values[first + offset_of(index, out[0].strides)] = part.values[offset_of(index, part.strides)];
    });
    first += part.shape[axis] * out[0].strides[axis];
  }
}

Tensors Concat::gradient(const Backward& backward) const {
  Tensors parts;
  int64_t begin = 0;
  for (const Tensor& input : backward.inputs) {
    parts.push_back(slice(backward.gradients[0], axis, begin, begin + input.shape()[axis]));
    begin += input.shape()[axis];
  }
  return parts;
}

Types Slice::infer(const Types& in) const {
  require(0 <= begin && begin < end && end <= only_operand(in).shape[axis],
          "the range is empty or past the axis");
  return {{in[0].shape.with(axis, end - begin), in[0].dtype}};
}

void Slice::reference(Arrays& in, Arrays& out) const {
  gather(in[0], in[0].strides, begin * in[0].strides[axis], out[0]);
}

std::string Slice::attributes() const { return fmt::format("axis {}, {}:{}", axis, begin, end); }

}  // namespace ops

Tensor constant(const TensorType& type, double value, const CallSite& /*site*/) {
  // A mask stands for float32 values, but holds only two of them.
  const bool is_too_narrow = type.dtype == DType::boolean && value != 0 && value != 1;
  return apply_op(ops::Fill{{type.shape, is_too_narrow ? DType::float32 : type.dtype}, value}, {})[0];
}

void assign(const TensorArg& state, const Tensor& value) {
  // Kernels assume that their operands do not overlap.
  if (state.storage() == nullptr || state.storage() != value.storage())
    apply_op(ops::Assign{}, {state, value});
}

Tensor broadcast_to(const TensorArg& x, const Shape& shape) {
  return apply_op(ops::Broadcast{shape}, {x})[0];
}

Tensor reshape(const TensorArg& x, const Shape& shape) {
  if (x.is_traced() && x.shape() == shape) return x;
  return apply_op(ops::Reshape{shape}, {x})[0];
}

Tensor reshape(const TensorArg& x, std::span<const int64_t> sizes) {
  std::vector<int64_t> known(sizes.begin(), sizes.end());
  const auto unknown = std::ranges::find(known, -1);
  if (unknown != known.end()) {
    *unknown = 1;
    const bool is_alone = std::ranges::count(known, -1) == 0;
    require(is_alone && x.shape().count() % Shape(known).count() == 0, "reshape({}, [{}]): {}",
            x.type().text(), fmt::join(sizes, ", "),
            is_alone ? "no size in the place of -1 gives that many values" : "only one size may be -1");
    *unknown = x.shape().count() / Shape(known).count();
  }
  return reshape(x, Shape(known));
}

Tensor detach(const TensorArg& x) {
  return apply_op(ops::Reshape{x.shape(), /*stops_gradient=*/true}, {x})[0];
}

Tensor flatten(const TensorArg& x) { return reshape(x, {x.shape()[0], x.shape().count() / x.shape()[0]}); }

Tensor permute(const TensorArg& x, const std::vector<int>& axes) {
  ops::Permute op;
  for (const int axis : axes) op.axes.push_back(x.shape().resolve(axis));
  return apply_op(op, {x})[0];
}

Tensor concat(const Tensors& parts, int axis, const CallSite& /*site*/) {
  require(!parts.empty(), "concat needs at least one part");
  return apply_op(ops::Concat{parts[0].shape().resolve(axis)}, parts)[0];
}

Tensor slice(const TensorArg& x, int axis, int64_t begin, int64_t end) {
  const auto from_start = [&](int64_t place) { return place < 0 ? place + x.shape()[axis] : place; };
  return apply_op(ops::Slice{x.shape().resolve(axis), from_start(begin), from_start(end)}, {x})[0];
}

}  // namespace plumb
