#include "cuda/code/elementwise.h"

#include "cuda/code/chain.h"
#include "cuda/code/common_functions.h"
#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/sum.h"
#include "cuda/walks.h"
#include "fused_ops.h"
#include "plumb/core/ops/noise.h"

namespace plumb::cuda {
namespace {

/// Nothing unless the node is one common function of operands that lie as its result does.
std::optional<Kernel> common_function(const Node& node, const Context& context) {
  const Value& y = node.outputs[0];
  const auto found =
      std::ranges::find(common_functions, node.op.as<ops::Elementwise>()->function, &CommonFunction::name);
  const auto fits = [&](const Value& value) {
    return is_floating(value.dtype) && value.lies_as(y) && value.offset() % FunctionArguments::width == 0;
  };
  const int64_t count = y.shape.count();
  if (found == common_functions.end() || !node.epilogue.empty() || count % FunctionArguments::width != 0 ||
      !fits(y) || !std::ranges::all_of(node.inputs, fits))
    return std::nullopt;
  return Kernel{std::string(found->name), 0, [=, entry = *found->entry](const Operands& at) {
                  const Buffer second = node.inputs.size() > 1 ? input_of(node, at, 1) : Buffer{};
                  context.launch(entry, ceil_div(count / FunctionArguments::width, entry.threads),
                                 {input_of(node, at, 0), second, output_of(node, at), count});
                }};
}

std::vector<Kernel> chain(const Node& node, const Context& context, bool is_integer) {
  const Value& y = node.outputs[0];
  const std::vector<ChainStep> steps = chain_of(steps_of(node));
  ChainArguments planned{};
  planned.step_count = static_cast<int>(steps.size());
  planned.count = y.shape.count();
  std::ranges::copy(steps, planned.steps);
  bool is_in_fours = true;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value& input = node.inputs[index];
    const Walk& walk = planned.inputs[index].walk =
        walk_of(y.shape, y.strides(), input.strides_within(y.shape));
    is_in_fours &= walk.axes[0].stride == 0 ? walk.axes[0].size.value() % 4 == 0
                                            : moves_in_packs(walk, 4) && input.offset() % 4 == 0;
  }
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
  const auto kernel = [&](const char* name, const Entry<ChainArguments>& entry,
                          int64_t per_thread) -> Kernel {
    return {name, 0, [=](const Operands& at) {
              context.launch(entry, ceil_div(count, per_thread * chain_threads), bound(at));
            }};
  };
  if (!is_in_fours) return {kernel("elementwise", map_floats_singly, 4)};
  return {kernel("elementwise, 16 values", map_floats_in_sixteens, 16),
          kernel("elementwise, 4 values", map_floats_in_fours, 4)};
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
  if (const auto* op = node.op.as<ops::Elementwise>()) {
    if (std::optional<Kernel> common = common_function(node, context)) return {std::move(*common)};
    return chain(node, context, op->is_integer());
  }
  if (const auto* op = node.op.as<ops::Dropout>()) return masking(node, context, *op);
  if (const auto* op = node.op.as<ops::ReluDropout>()) return masking(node, context, op->dropout);
  if (const auto* op = node.op.as<ops::Noise>()) return {noise(node, context, op->normal)};
  if (node.op.is<ops::SumTo>()) return sum_kernels(node, context);
  return {};
}

}  // namespace plumb::cuda
