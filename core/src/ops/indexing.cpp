#include "plumb/core/ops/indexing.h"

#include <algorithm>
#include <fmt/format.h>

#include "axes.h"
#include "check.h"
#include "indexing.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"

namespace plumb {
namespace {

/// That of the values which an index picks from a tensor of shape `whole`, or places in it.
Shape indexed_shape(const Shape& whole, int axis, const TensorType& index) {
  require(index.dtype == DType::int64, "the index must be int64");
  if (index.shape.rank() <= 1) return whole.with(axis, index.shape.count());
  require(index.shape.rank() == whole.rank() && index.shape.with(axis, 1) == whole.with(axis, 1),
          "the index may differ from {} only along axis {}", whole.text(), axis);
  return index.shape;
}

/// Calls visit(value of `whole`, value of `part`) for each pair that the index joins, in the index's order.
template <class Visit>
void for_each_indexed(Array& whole, int axis, const Array& index, Array& part, const Visit& visit) {
  for_each_index(part.shape, [&](const Shape::Index& in_part) {
    Shape::Index in_whole = in_part;
    in_whole[axis] = static_cast<int64_t>(
        index.values[index.shape.rank() <= 1 ? in_part[axis] : offset_of(in_part, index.strides)]);
    visit(whole.values[offset_of(in_whole, whole.strides)], part.values[offset_of(in_part, part.strides)]);
  });
}

InputRule rule_of_indexing(int input, int64_t size) {
  return input == 1 ? InputRule::indices(size, "index") : InputRule{InputRule::activation};
}

void require_list(std::string_view function, const Tensor& index) {
  require(index.dtype() == DType::int64 && index.shape().rank() <= 1,
          "{}: the index must be int64, [count] or a scalar, not {}", function, index.type().text());
}

/// An index with a place for each value may be shorter than `x`. It may be longer on `free_axis` alone.
void require_within(std::string_view function, const Tensor& index, const Tensor& x, int free_axis = -1) {
  const int rank = x.shape().rank();
  require(index.dtype() == DType::int64 && index.shape().rank() == rank,
          "{}: the index must be int64 and have the rank of {}, not be {}", function, x.type().text(),
          index.type().text());
  for (int axis = 0; axis < rank; ++axis) {
    require(axis == free_axis || index.shape()[axis] <= x.shape()[axis],
            "{}: the index, {}, is longer than {} on axis {}", function, index.shape().text(),
            x.shape().text(), axis);
  }
}

Tensor leading_part(Tensor x, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < x.shape()[axis]) x = slice(x, axis, 0, shape[axis]);
  }
  return x;
}

}  // namespace

namespace ops {

const Gathering* Gathering::of(const Op& op) {
  if (const auto* by_value = op.as<Gather>()) return by_value;
  return op.as<IndexSelect>();
}

Types Gathering::infer(const Types& in) const {
  return {{indexed_shape(in.at(0).shape, axis, in.at(1)), in[0].dtype}};
}

void Gathering::reference(Arrays& in, Arrays& out) const {
  for_each_indexed(in[0], axis, in[1], out[0], [](double x, double& y) { y = x; });
}

Tensors Gathering::gradient(const Backward& backward) const {
  const Tensor& index = backward.inputs[1];
  const Tensor& dy = backward.gradients[0];
  const int64_t size = backward.inputs[0].shape()[axis];
  return apply_op(ScatterAdd{{axis}, size}, {{}, index, dy});
}

InputRule Gathering::input(int index, const Types& in) const {
  return rule_of_indexing(index, in[0].shape[axis]);
}

Types ScatterAdd::infer(const Types& in) const {
  const TensorType result{in.at(2).shape.with(axis, size), in[2].dtype};
  require_optional(in[0], result, "what is added to");
  require_type(in[2], {indexed_shape(result.shape, axis, in[1]), result.dtype}, "the source");
  return {result};
}

void ScatterAdd::reference(Arrays& in, Arrays& out) const {
  if (in[0].present()) out[0].values = in[0].values;
  for_each_indexed(out[0], axis, in[1], in[2], [](double& y, double term) { y += term; });
}

Tensors ScatterAdd::gradient(const Backward& backward) const {
  const Tensor& dy = backward.gradients[0];
  return {backward.inputs[0].defined() ? dy : Tensor(),
          {},
          apply_op(Gather{{{axis}}}, {dy, backward.inputs[1]})[0]};
}

InputRule ScatterAdd::input(int index, const Types& /*in*/) const { return rule_of_indexing(index, size); }

bool ScatterAdd::runs_along(int input, int along, const Types& in) const {
  return along == axis || in[input].shape.rank() == 1;
}

Types IndexCopy::infer(const Types& in) const {
  require(in.at(1).shape.rank() <= 1, "the index must be [count] or a scalar");
  require_type(in.at(2), {indexed_shape(in[0].shape, axis, in[1]), in[0].dtype}, "the source");
  return {};
}

void IndexCopy::reference(Arrays& in, Arrays& /*out*/) const {
  for_each_indexed(in[0], axis, in[1], in[2], [](double& state, double value) { state = value; });
}

InputRule IndexCopy::input(int index, const Types& in) const {
  return rule_of_indexing(index, in[0].shape[axis]);
}

void Flip::reference(Arrays& in, Arrays& out) const {
  for_each_index(out[0].shape, [&](const Shape::Index& index) {
    Shape::Index mirrored = index;
    for (const int axis : axes) mirrored[axis] = in[0].shape[axis] - 1 - index[axis];
    out[0].values[offset_of(index, out[0].strides)] = in[0].values[offset_of(mirrored, in[0].strides)];
  });
}

std::string Flip::attributes() const { return fmt::format("{}", fmt::join(axes, ", ")); }

bool Flip::runs_along(int /*input*/, int along, const Types& /*in*/) const {
  return std::ranges::count(axes, along) > 0;
}

}  // namespace ops

Tensor gather(const TensorArg& x, int axis, const Tensor& index) {
  axis = axis_of("gather", x, axis);
  require_within("gather", index, x, axis);
  const Tensor reached = leading_part(x, index.shape().with(axis, x.shape()[axis]));
  return apply_op(ops::Gather{{{axis}}}, {reached, index})[0];
}

Tensor scatter_add(const TensorArg& x, int axis, const Tensor& index, const Tensor& source) {
  axis = axis_of("scatter_add", x, axis);
  require_within("scatter_add", index, x, axis);
  require_within("scatter_add", index, source);
  for (int other = 0; other < x.shape().rank(); ++other) {
    const int64_t reach = index.shape()[other];
    if (other == axis || reach == x.shape()[other]) continue;
    const Tensor reached = scatter_add(slice(x, other, 0, reach), axis, index, source);
    return concat({reached, slice(x, other, reach, x.shape()[other])}, other);
  }
  const ops::ScatterAdd op{{axis}, x.shape()[axis]};
  return apply_op(op, {x, index, leading_part(source, index.shape())})[0];
}

Tensor index_select(const TensorArg& x, int axis, const Tensor& index) {
  axis = axis_of("index_select", x, axis);
  require_list("index_select", index);
  return apply_op(ops::IndexSelect{{{axis}}}, {x, index})[0];
}

void index_copy(const TensorArg& state, int axis, const Tensor& index, const Tensor& source) {
  axis = axis_of("index_copy", state, axis);
  require_list("index_copy", index);
  require(state.is_traced() || (state.storage() != source.storage() && state.storage() != index.storage()),
          "index_copy: neither the source nor the index may be the tensor that is written");
  apply_op(ops::IndexCopy{{axis}}, {state, index, source});
}

Tensor flip(const TensorArg& x, const std::vector<int>& axes) {
  require(x.defined(), "flip: the tensor is undefined");
  ops::Flip op;
  for (const int listed : axes) {
    const int axis = axis_of("flip", x, listed);
    require(std::ranges::count(op.axes, axis) == 0, "flip({}): axis {} is named twice", x.type().text(),
            axis);
    op.axes.push_back(axis);
  }
  return apply_op(op, {x})[0];
}

}  // namespace plumb
