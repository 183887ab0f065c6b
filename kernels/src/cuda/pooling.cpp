#include "cuda/code/pooling.h"

#include "cuda/kernels.h"
#include "cuda/sum.h"
#include "plumb/core/ops/pooling.h"

namespace plumb::cuda {
namespace {

PoolAxis axis_of(const Window& window, int64_t Size2::* along) {
  return {Divisor(window.input.*along), Divisor(window.output.*along), Divisor(window.stride.*along),
          static_cast<int>(window.kernel.*along), static_cast<int>(window.padding.*along)};
}

int32_t* winners_of(const Node& node, const Operands& at) {
  if (node.op.is<ops::MaxPoolGrad>()) return at.in<int32_t>(1);
  return node.op.is<ops::MaxPool>() && !node.outputs[1].unread ? at.out<int32_t>(1) : nullptr;
}

Kernel windows(const Node& node, const Context& context, const PoolGeometry& geometry,
               const Widths<PoolArguments>& kernel) {
  const PoolAxis h = axis_of(geometry, &Size2::h);
  const PoolAxis w = axis_of(geometry, &Size2::w);
  const Divisor channels(geometry.channels);
  const int64_t count = node.outputs[0].shape.count();
  return {"pool", 0, [=](const Operands& at) {
            context.launch_over(kernel, width_for(channels.value()), count,
                                {input_of(node, at, 0), output_of(node, at), winners_of(node, at), h, w,
                                 channels, count, finish_of(node, at)});
          }};
}

Kernel averaging(const Node& node, const Context& context, const PoolGeometry& geometry) {
  // Whole images give too few outputs to fill the GPU with a thread for each.
  if (geometry.kernel == geometry.input && geometry.padding == Size2{})
    return sum_kernel(node, context, 1 / static_cast<float>(geometry.kernel.area()));
  return windows(node, context, geometry, pool_mean);
}

}  // namespace

std::vector<Kernel> pooling_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::MaxPool>())
    return {windows(node, context, op->geometry, pool_largest)};
  if (const auto* op = node.op.as<ops::MaxPoolGrad>())
    return {windows(node, context, op->geometry, unpool_largest)};
  if (const auto* op = node.op.as<ops::AvgPool>()) return {averaging(node, context, op->geometry)};
  if (const auto* op = node.op.as<ops::AvgPoolGrad>())
    return {windows(node, context, op->geometry, unpool_mean)};
  return {};
}

}  // namespace plumb::cuda
