#include "plumb/core/ops/elementwise.h"

#include "check.h"
#include "indexing.h"
#include "plumb/core/functions.h"

namespace plumb {

Types ops::SumTo::infer(const Types& in) const {
  require_floating(in.at(0), "the operand");
  require(broadcast_shapes(shape, in[0].shape) == in[0].shape, "it cannot be summed to {}", shape.text());
  return {{shape, in[0].dtype}};
}

void ops::SumTo::reference(Arrays& in, Arrays& out) {
  const Shape::Index strides = out[0].strides_within(in[0].shape);
  for_each_index(in[0].shape, [&](const Shape::Index& index) {
    out[0].values[offset_of(index, strides)] += in[0].values[offset_of(index, in[0].strides)];
  });
}

Tensors ops::SumTo::gradient(const Backward& backward) {
  return {broadcast_to(backward.gradients[0], backward.inputs[0].shape())};
}

Tensor sum_to(const TensorArg& x, const Shape& shape) {
  if (x.is_traced() && x.shape() == shape && is_floating(x.dtype())) return x;
  return apply_op(ops::SumTo{shape}, {x})[0];
}

}  // namespace plumb
