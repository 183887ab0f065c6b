#include "cuda/code/resample.h"

#include "cuda/kernels.h"
#include "plumb/core/ops/resample.h"

namespace plumb::cuda {
namespace {

int32_t* winning_places(const Node& node, const Operands& at) {
  if (node.inputs.size() > 1) return at.in<int32_t>(1);
  return node.outputs.size() > 1 && !node.outputs[1].unread ? at.out<int32_t>(1) : nullptr;
}

Kernel over_links(const Node& node, const Context& context, const ops::Resampling& op,
                  const Packings<ResampleArguments>& kernel) {
  const Shape& to = node.outputs[0].shape;
  return {
      "resample", 0,
      [=, height = Divisor(to[2]), width = Divisor(to[3]), channels = Divisor(to[1])](const Operands& at) {
        context.launch_over(kernel, untyped_packing(to[1]), to.count(),
                            {input_of(node, at, 0), output_of(node, at), winning_places(node, at), op.h, op.w,
                             height, width, channels, to.count()});
      }};
}

}  // namespace

std::vector<Kernel> resample_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::Resample>()) return {over_links(node, context, *op, resample_forward)};
  if (const auto* op = node.op.as<ops::ResampleGrad>())
    return {over_links(node, context, *op, resample_backward)};
  if (const auto* op = node.op.as<ops::AdaptiveMaxPool>())
    return {over_links(node, context, *op, adapt_largest)};
  if (const auto* op = node.op.as<ops::AdaptiveMaxPoolGrad>())
    return {over_links(node, context, *op, unadapt_largest)};
  return {};
}

}  // namespace plumb::cuda
