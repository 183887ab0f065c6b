#include "plumb/core/ops/pooling.h"

#include "cpu/common/common.h"
#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

simd::Images images_of(const PoolGeometry& geometry) {
  return {geometry, geometry.batch, geometry.channels, geometry.channels};
}

Kernel pool(const Node& node, const PoolGeometry& geometry, const Context& context) {
  const bool largest = node.op.as<ops::MaxPool>() != nullptr;
  const bool keeps_winners = largest && !node.outputs[1].unread;
  return {"pool", 0, [=, images = images_of(geometry)](const Operands& operands) {
            const int64_t line_values = geometry.output.w * geometry.kernel.area() * geometry.channels;
            context.pool.for_ranges(
                geometry.batch * geometry.output.h, grain_for(line_values), [&](int64_t begin, int64_t end) {
                  if (largest) {
                    context.simd.max_pool(images, operands.in(0), begin, end, operands.out(),
                                          keeps_winners ? operands.out<int32_t>(1) : nullptr);
                  } else {
                    context.simd.avg_pool(images, operands.in(0), begin, end, operands.out());
                  }
                });
          }};
}

Kernel unpool(const Node& node, const PoolGeometry& geometry, const Context& context) {
  const bool largest = node.op.as<ops::MaxPoolGrad>() != nullptr;
  const int64_t x_values = geometry.input.area() * geometry.channels;
  const int64_t y_values = geometry.output.area() * geometry.channels;
  return {"unpool", 0, [=, images = images_of(geometry)](const Operands& operands) {
            context.pool.for_ranges(geometry.batch, grain_for(x_values), [&](int64_t begin, int64_t end) {
              for (int64_t image = begin; image < end; ++image) {
                float* const dx = operands.out() + image * x_values;
                context.simd.unpool(images, operands.in(0) + image * y_values,
                                    largest ? operands.in<int32_t>(1) + image * y_values : nullptr, dx);
                apply_epilogue(node, context, operands, {image * x_values, (image + 1) * x_values});
              }
            });
          }};
}

}  // namespace

std::vector<Kernel> pooling_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::MaxPool>()) return {pool(node, op->geometry, context)};
  if (const auto* op = node.op.as<ops::AvgPool>();
      op != nullptr && op->geometry.kernel.area() <= most_float_terms)
    return {pool(node, op->geometry, context)};
  if (const auto* op = node.op.as<ops::MaxPoolGrad>()) return {unpool(node, op->geometry, context)};
  if (const auto* op = node.op.as<ops::AvgPoolGrad>()) return {unpool(node, op->geometry, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
