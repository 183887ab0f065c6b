#include "cuda/sum.h"

#include "cuda/code/sum.h"
#include "cuda/walks.h"

namespace plumb::cuda {
namespace {

/// `from` with only its summed axes, or only the others, left longer than 1.
Shape axes_of(Shape from, const Shape& to, bool summed) {
  const Shape::Index strides = to.strides_within(from);
  for (int axis = 0; axis < from.rank(); ++axis) {
    if ((strides[axis] == 0) != summed) from = from.with(axis, 1);
  }
  return from;
}

}  // namespace

Sum::Sum(const Context& context, const Shape& from, const Shape& to, float scale)
    : summed_(walk_of(axes_of(from, to, true), from.strides(), from.strides())),
      kept_(walk_of(axes_of(from, to, false), to.strides_within(from), from.strides())),
      scale_(scale),
      passes_(context, {.rows = from.count() / to.count(),
                        .columns = to.count(),
                        .width = moves_in_packs(kept_, 4) ? 4 : 1,
                        .sums = 1,
                        .column_major = summed_.axes[0].stride == 1}) {}

void Sum::enqueue(const Buffer& x, const Buffer& y, void* workspace) const {
  passes_.enqueue(sum_columns, {x, y, summed_, kept_, scale_}, workspace);
}

Kernel sum_kernel(const Node& node, const Context& context, float scale) {
  const Sum sum(context, node.inputs[0].shape, node.outputs[0].shape, scale);
  return {"sum", sum.workspace_bytes(),
          [=](const Operands& at) { sum.enqueue(input_of(node, at, 0), output_of(node, at), at.workspace); }};
}

}  // namespace plumb::cuda
