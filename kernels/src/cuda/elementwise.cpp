#include "cuda/code/elementwise.h"

#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/sum.h"
#include "cuda/walks.h"
#include "fused_ops.h"
#include "plumb/core/ops/convert.h"
#include "plumb/core/ops/noise.h"

namespace plumb::cuda {
namespace {

std::vector<Kernel> unary(const Node& node, const Context& context, ops::Unary::Kind kind) {
  const int64_t count = node.outputs[0].shape.count();
  return in_each(packings_for(streamed_by(node, 1), count), [&](Packing packing) -> Kernel {
    return {"unary", 0, [=](const Operands& at) {
              context.launch_over(map_unary, packing, count,
                                  {kind, input_of(node, at, 0), output_of(node, at), count});
            }};
  });
}

bool suits_packs(const Walk& walk, int width) {
  return moves_in_packs(walk, width) || (walk.axes[0].stride == 0 && walk.axes[0].size.value() % width == 0);
}

std::vector<Kernel> binary(const Node& node, const Context& context, ops::Binary::Kind kind) {
  const Shape& shape = node.outputs[0].shape;
  const Walk a = walk_of(shape, shape.strides(), node.inputs[0].strides_within(shape));
  const Walk b = walk_of(shape, shape.strides(), node.inputs[1].strides_within(shape));
  const auto fits = [&](int width) { return suits_packs(a, width) && suits_packs(b, width); };
  const int64_t count = shape.count();
  return in_each(packings_for(streamed_by(node, 2), fits), [&](Packing packing) -> Kernel {
    return {"binary", 0, [=](const Operands& at) {
              const BinaryArguments arguments{
                  kind,  input_of(node, at, 0), input_of(node, at, 1), output_of(node, at), a, b,
                  count, finish_of(node, at)};
              if (arguments.y.type == DType::int64)
                return context.launch_over(add_integers, count, arguments);
              context.launch_over(map_binary, packing, count, arguments);
            }};
  });
}

Kernel conversion(const Node& node, const Context& context) {
  const int64_t count = node.outputs[0].shape.count();
  return {"convert", 0, [=](const Operands& at) {
            context.launch_over(convert_integers, count, {input_of(node, at, 0), output_of(node, at), count});
          }};
}

std::vector<Kernel> masking(const Node& node, const Context& context, const ops::Dropout& op) {
  const int64_t count = node.outputs[0].shape.count();
  return in_each(packings_for(streamed_by(node, 1), count), [&](Packing packing) -> Kernel {
    return {"dropout", 0, [=](const Operands& at) {
              context.launch_over(
                  drop_out, packing, count,
                  {input_of(node, at, 0), output_of(node, at), at.in<int64_t>(1), count, op.threshold(),
                   static_cast<float>(op.scale()), node.op.is<ops::ReluDropout>(), finish_of(node, at)});
            }};
  });
}

Kernel noise(const Node& node, const Context& context, bool normal) {
  const int64_t count = node.outputs[0].shape.count();
  return {"noise", 0, [=](const Operands& at) {
            context.launch_over(draw_noise, count, {output_of(node, at), at.in<int64_t>(0), count, normal});
          }};
}

}  // namespace

std::vector<Kernel> elementwise_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::Unary>()) return unary(node, context, op->kind);
  if (const auto* op = node.op.as<ops::Binary>()) return binary(node, context, op->kind);
  if (const auto* op = node.op.as<ops::Dropout>()) return masking(node, context, *op);
  if (const auto* op = node.op.as<ops::ReluDropout>()) return masking(node, context, op->dropout);
  if (const auto* op = node.op.as<ops::Noise>()) return {noise(node, context, op->normal)};
  if (node.op.is<ops::Convert>()) return {conversion(node, context)};
  if (node.op.is<ops::SumTo>()) return sum_kernels(node, context);
  return {};
}

}  // namespace plumb::cuda
