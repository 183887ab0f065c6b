#include "cuda/code/pooling.h"

#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/sum.h"
#include "fused_ops.h"
#include "plumb/core/ops/pooling.h"

namespace plumb::cuda {
namespace {

PoolAxis axis_of(const Window& window, int64_t Size2::* along) {
  return {Divisor(window.input.*along), Divisor(window.output.*along), Divisor(window.stride.*along),
          static_cast<int>(window.kernel.*along), static_cast<int>(window.padding.*along)};
}

Buffer winners_of(const Node& node, const Operands& at) {
  if (node.op.is<ops::MaxPoolGrad>()) return input_of(node, at, 1);
  return node.outputs.size() > 1 ? output_if_read(node, at, 1) : Buffer{};
}

std::vector<Kernel> windows(const Node& node, const Context& context, const PoolGeometry& geometry,
                            const Packings<PoolArguments>& kernel) {
  const PoolAxis h = axis_of(geometry, &Size2::h);
  const PoolAxis w = axis_of(geometry, &Size2::w);
  const Divisor channels(geometry.channels);
  const int64_t count = node.outputs[0].shape.count();
  const bool has_relu = node.op.is<ops::ReluMaxPool>();
  return in_each(
      packings_for(streamed_by(node, has_relu ? 2 : 1), channels.value()), [&](Packing packing) -> Kernel {
        return {"pool", 0, [=](const Operands& at) {
                  context.launch_over(kernel, packing, count,
                                      {input_of(node, at, 0), output_of(node, at), winners_of(node, at),
                                       has_relu, has_relu ? input_of(node, at, 1) : Buffer{}, h, w, channels,
                                       count, epilogue_of(node, at)});
                }};
      });
}

std::vector<Kernel> averaging(const Node& node, const Context& context, const PoolGeometry& geometry) {
  // Whole images give too few outputs to fill the GPU with a thread for each.
  if (geometry.kernel == geometry.input && geometry.padding == Size2{})
    return sum_kernels(node, context, 1 / static_cast<float>(geometry.kernel.area()));
  return windows(node, context, geometry, pool_mean);
}

}  // namespace

std::vector<Kernel> pooling_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::MaxPool>()) return windows(node, context, op->geometry, pool_largest);
  if (const auto* op = node.op.as<ops::ReluMaxPool>())
    return windows(node, context, op->geometry, pool_largest);
  if (const auto* op = node.op.as<ops::MaxPoolGrad>())
    return windows(node, context, op->geometry, unpool_largest);
  if (const auto* op = node.op.as<ops::AvgPool>()) return averaging(node, context, op->geometry);
  if (const auto* op = node.op.as<ops::AvgPoolGrad>())
    return windows(node, context, op->geometry, unpool_mean);
  return {};
}

}  // namespace plumb::cuda
