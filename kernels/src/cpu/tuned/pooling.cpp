#include "plumb/core/ops/pooling.h"

#include "cpu/common/common.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/staging.h"

namespace plumb::cpu::tuned {
namespace {

template <class T>
Kernel pool(const Node& node, const PoolGeometry& geometry, const Context& context) {
  const bool largest = node.op.as<ops::MaxPool>() != nullptr;
  const bool keeps_winners = largest && !node.outputs[1].unread;
  return {"pool", 0, [=, images = images_of(geometry)](const Operands& operands) {
            const int64_t line_values = geometry.output.w * geometry.kernel.area() * geometry.channels;
            context.pool.for_ranges(
                geometry.batch * geometry.output.h, grain_for(line_values), [&](int64_t begin, int64_t end) {
                  if (largest) {
                    context.simd_for<T>().max_pool(images, operands.in<T>(0), begin, end, operands.out<T>(),
                                                   keeps_winners ? operands.out<int32_t>(1) : nullptr);
                  } else {
                    context.simd_for<T>().avg_pool(images, operands.in<T>(0), begin, end, operands.out<T>());
                  }
                });
          }};
}

Kernel unpool(const Node& node, const PoolGeometry& geometry, const Context& context) {
  const bool largest = node.op.as<ops::MaxPoolGrad>() != nullptr;
  const int64_t x_values = geometry.input.area() * geometry.channels;
  const int64_t y_values = geometry.output.area() * geometry.channels;
  Workspace workspace;
  const int64_t together = grain_for(x_values);
  const int64_t tasks = ceil_div(geometry.batch, together);
  const Staging dy(context, workspace, node.inputs[0], y_values, tasks);
  const Staging dx(context, workspace, node.outputs[0], x_values, tasks);
  return workspace.kernel("unpool", [=, images = images_of(geometry)](const Operands& operands) {
    context.pool.run(tasks, [&](int64_t task, int thread) {
      const Range some = block_from(task * together, together, geometry.batch);
      for (int64_t image = some.begin; image < some.end; ++image) {
        context.simd.unpool(images, dy.read(operands, thread, 0, {image * y_values, (image + 1) * y_values}),
                            largest ? operands.in<int32_t>(1) + image * y_values : nullptr,
                            dx.place(operands, thread, image * x_values));
        dx.finish(node, operands, thread, {image * x_values, (image + 1) * x_values});
      }
    });
  });
}

}  // namespace

std::vector<Kernel> pooling_kernels(const Node& node, const Context& context) {
  const auto pool_over = [&](const PoolGeometry& geometry) {
    return with_activation_type(node, [&]<class T> { return pool<T>(node, geometry, context); });
  };
  if (const auto* op = node.op.as<ops::MaxPool>()) return {pool_over(op->geometry)};
  if (const auto* op = node.op.as<ops::AvgPool>(); op != nullptr && !is_wide_average(node.op))
    return {pool_over(op->geometry)};
  if (const auto* op = node.op.as<ops::MaxPoolGrad>()) return {unpool(node, op->geometry, context)};
  if (const auto* op = node.op.as<ops::AvgPoolGrad>()) return {unpool(node, op->geometry, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
