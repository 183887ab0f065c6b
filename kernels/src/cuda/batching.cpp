#include "plumb/core/ops/batching.h"

#include "cuda/code/batching.h"
#include "cuda/kernels.h"

namespace plumb::cuda {
namespace {

Kernel rows_kernel(const Node& node, const Context& context) {
  const Shape table = node.inputs[1].shape;
  const int64_t count = node.outputs[0].shape.count();
  return {"batch_rows", 0, [=](const Operands& operands) {
            context.launch_over(batch_rows, count,
                                {.rows = operands.in<int64_t>(0),
                                 .table = operands.in<int32_t>(1),
                                 .y = operands.out<int64_t>(),
                                 .count = count,
                                 .samples = table[0],
                                 .width = table.count() / table[0]});
          }};
}

Kernel images_kernel(const Node& node, const ops::BatchImages& op, const Context& context) {
  using enum ops::BatchImages::Input;
  const int64_t samples = node.inputs[pixels].shape[0];
  const int64_t count = node.outputs[0].shape.count();
  return {"batch_images", 0, [=](const Operands& operands) {
            context.launch_over(batch_images, count,
                                {.rows = operands.in<int64_t>(rows),
                                 .pixels = operands.in<uint8_t>(pixels),
                                 .crops = operands.in<int32_t>(crops),
                                 .means = input_of(node, operands, means),
                                 .deviations = input_of(node, operands, deviations),
                                 .y = output_of(node, operands),
                                 .count = count,
                                 .samples = samples,
                                 .values = static_cast<int>(op.image.count()),
                                 .height = static_cast<int>(op.image[1]),
                                 .width = static_cast<int>(op.image[2]),
                                 .pixel_stride = op.channels_last() ? static_cast<int>(op.image[0]) : 1});
          }};
}

}  // namespace

std::vector<Kernel> batching_kernels(const Node& node, const Context& context) {
  if (node.op.is<ops::BatchRows>()) return {rows_kernel(node, context)};
  if (const auto* op = node.op.as<ops::BatchImages>()) return {images_kernel(node, *op, context)};
  return {};
}

}  // namespace plumb::cuda
