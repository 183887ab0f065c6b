#include "cuda/code/elementwise.h"

#include "cuda/kernels.h"
#include "cuda/sum.h"
#include "cuda/walks.h"
#include "plumb/core/ops/convert.h"
#include "plumb/core/ops/noise.h"

namespace plumb::cuda {
namespace {

Kernel unary(const Node& node, const Context& context, ops::Unary::Kind kind) {
  const int64_t count = node.outputs[0].shape.count();
  return {"unary", 0, [=](const Operands& at) {
            context.launch_over(map_unary, width_for(count), count,
                                {kind, input_of(node, at, 0), output_of(node, at), count});
          }};
}

bool suits_fours(const Walk& walk) {
  return moves_in_packs(walk, 4) || (walk.axes[0].stride == 0 && walk.axes[0].size.value() % 4 == 0);
}

Kernel binary(const Node& node, const Context& context, ops::Binary::Kind kind) {
  const Shape& shape = node.outputs[0].shape;
  const Walk a = walk_of(shape, shape.strides(), node.inputs[0].shape.strides_within(shape));
  const Walk b = walk_of(shape, shape.strides(), node.inputs[1].shape.strides_within(shape));
  const int width = suits_fours(a) && suits_fours(b) ? 4 : 1;
  const int64_t count = shape.count();
  return {"binary", 0, [=](const Operands& at) {
            const BinaryArguments arguments{
                kind,  input_of(node, at, 0), input_of(node, at, 1), output_of(node, at), a, b,
                count, finish_of(node, at)};
            if (arguments.y.type == DType::int64) return context.launch_over(add_integers, count, arguments);
            context.launch_over(map_binary, width, count, arguments);
          }};
}

Kernel conversion(const Node& node, const Context& context) {
  const int64_t count = node.outputs[0].shape.count();
  return {"convert", 0, [=](const Operands& at) {
            context.launch_over(convert_integers, count, {input_of(node, at, 0), output_of(node, at), count});
          }};
}

Kernel next_key(const Context& context) {
  return {"draw key", 0,
          [=](const Operands& at) { context.launch(draw_key, 1, {at.in<int64_t>(0), at.out<int64_t>()}); }};
}

Kernel masking(const Node& node, const Context& context, const ops::Dropout& op) {
  const int64_t count = node.outputs[0].shape.count();
  return {"dropout", 0, [=](const Operands& at) {
            context.launch_over(drop_out, width_for(count), count,
                                {input_of(node, at, 0), output_of(node, at), at.in<int64_t>(1), count,
                                 op.threshold(), static_cast<float>(op.scale()), finish_of(node, at)});
          }};
}

Kernel noise(const Node& node, const Context& context, bool normal) {
  const int64_t count = node.outputs[0].shape.count();
  return {"noise", 0, [=](const Operands& at) {
            context.launch_over(draw_noise, count, {output_of(node, at), at.in<int64_t>(0), count, normal});
          }};
}

}  // namespace

std::vector<Kernel> elementwise_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::Unary>()) return {unary(node, context, op->kind)};
  if (const auto* op = node.op.as<ops::Binary>()) return {binary(node, context, op->kind)};
  if (const auto* op = node.op.as<ops::Dropout>()) return {masking(node, context, *op)};
  if (const auto* op = node.op.as<ops::Noise>()) return {noise(node, context, op->normal)};
  if (node.op.is<ops::Convert>()) return {conversion(node, context)};
  if (node.op.is<ops::SumTo>()) return {sum_kernel(node, context)};
  if (node.op.is<ops::DrawKey>()) return {next_key(context)};
  return {};
}

}  // namespace plumb::cuda
