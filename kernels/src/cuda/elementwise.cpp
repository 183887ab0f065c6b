#include "cuda/code/elementwise.h"

#include "cuda/code/chain.h"
#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/sum.h"
#include "cuda/walks.h"
#include "fused_ops.h"
#include "plumb/core/ops/noise.h"

namespace plumb::cuda {
namespace {

std::vector<Kernel> chain(const Node& node, const Context& context, bool is_integer) {
  const Value& y = node.outputs[0];
  const std::vector<ChainStep> steps = chain_of(steps_of(node));
  ChainArguments planned{};
  planned.step_count = static_cast<int>(steps.size());
  planned.count = y.shape.count();
  std::ranges::copy(steps, planned.steps);
  std::vector<Value> streamed{y};
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value& input = node.inputs[index];
    const Walk& walk = planned.inputs[index].walk =
        walk_of(y.shape, y.strides(), input.strides_within(y.shape));
    if (walk.axes[0].stride != 0 || !is_floating(input.dtype)) streamed.push_back(input);
  }
  const auto fits = [&](int width) {
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Walk& walk = planned.inputs[index].walk;
      const bool is_aligned = moves_in_packs(walk, width) && node.inputs[index].offset() % width == 0;
      if (walk.axes[0].stride == 0 ? walk.axes[0].size.value() % width != 0 : !is_aligned) return false;
    }
    return true;
  };
  const auto bound = [=](const Operands& at) {
    ChainArguments arguments = planned;
    for (size_t index = 0; index < node.inputs.size(); ++index)
      arguments.inputs[index].buffer = input_of(node, at, index);
    arguments.y = output_of(node, at);
    return arguments;
  };
  const int64_t count = planned.count;
  if (is_integer)
    return {
        {"integers", 0, [=](const Operands& at) { context.launch_over(map_integers, count, bound(at)); }}};
  return in_each(packings_for(streamed, fits), [&](Packing packing) -> Kernel {
    return {"elementwise", 0,
            [=](const Operands& at) { context.launch_over(map_floats, packing, count, bound(at)); }};
  });
}

std::vector<Kernel> masking(const Node& node, const Context& context, const ops::Dropout& op) {
  const int64_t count = node.outputs[0].shape.count();
  return in_each(packings_for(streamed_by(node, 1), count), [&](Packing packing) -> Kernel {
    return {"dropout", 0, [=](const Operands& at) {
              context.launch_over(
                  drop_out, packing, count,
                  {input_of(node, at, 0), output_of(node, at), at.in<int64_t>(1), count, op.threshold(),
                   static_cast<float>(op.scale()), node.op.is<ops::ReluDropout>(), epilogue_of(node, at)});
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
  if (const auto* op = node.op.as<ops::Elementwise>()) return chain(node, context, op->is_integer());
  if (const auto* op = node.op.as<ops::Dropout>()) return masking(node, context, *op);
  if (const auto* op = node.op.as<ops::ReluDropout>()) return masking(node, context, op->dropout);
  if (const auto* op = node.op.as<ops::Noise>()) return {noise(node, context, op->normal)};
  if (node.op.is<ops::SumTo>()) return sum_kernels(node, context);
  return {};
}

}  // namespace plumb::cuda
