#include "cuda/sum.h"

#include "cuda/code/sum.h"
#include "cuda/packings.h"
#include "cuda/walks.h"

namespace plumb::cuda {
namespace {

/// `from` with only its summed axes, or only the others, left longer than 1.
Shape axes_of(Shape from, const Value& to, bool summed) {
  const Shape::Index strides = to.strides_within(from);
  for (int axis = 0; axis < from.rank(); ++axis) {
    if ((strides[axis] == 0) != summed) from = from.with(axis, 1);
  }
  return from;
}

Walk kept_walk(const Value& from, const Value& to) {
  return walk_of(axes_of(from.shape, to, false), to.strides_within(from.shape), from.strides());
}

}  // namespace

Sum::Sum(const Context& context, const Value& from, const Value& to, Packing packing, float scale)
    : summed_(walk_of(axes_of(from.shape, to, true), from.strides(), from.strides())),
      kept_(kept_walk(from, to)),
      scale_(scale),
      passes_(context, sum_columns,
              {.rows = from.shape.count() / to.shape.count(),
               .columns = to.shape.count(),
               .packing = packing,
               .sums = 1,
               .column_major = summed_.axes[0].stride == 1}) {}

void Sum::enqueue(const Buffer& x, const Buffer& y, void* workspace) const {
  passes_.enqueue({x, y, summed_, kept_, scale_}, workspace);
}

std::vector<Kernel> sum_kernels(const Node& node, const Context& context, float scale) {
  const Value& from = node.inputs[0];
  const Value& to = node.outputs[0];
  const auto fits = [kept = kept_walk(from, to)](int width) { return moves_in_packs(kept, width); };
  return in_each(packings_for({node.inputs[0]}, fits), [&](Packing packing) -> Kernel {
    const Sum sum(context, from, to, packing, scale);
    return {"sum", sum.workspace_bytes(), [=](const Operands& at) {
              sum.enqueue(input_of(node, at, 0), output_of(node, at), at.workspace);
            }};
  });
}

}  // namespace plumb::cuda
