#include "cuda/code/normalization.h"

#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/tiles.h"
#include "fused_ops.h"
#include "plumb/core/ops/normalization.h"

namespace plumb::cuda {
namespace {

NormOperands forward_operands(const Node& node, const Operands& at, double eps) {
  return {input_of(node, at, 0),       input_of(node, at, 1),       input_of(node, at, 2),
          output_if_read(node, at, 0), output_if_read(node, at, 1), output_if_read(node, at, 2),
          static_cast<float>(eps)};
}

NormGradOperands gradient_operands(const Node& node, const Operands& at) {
  return {input_of(node, at, 0),       input_of(node, at, 1),      input_of(node, at, 2),
          input_of(node, at, 3),       input_of(node, at, 4),      output_if_read(node, at, 0),
          output_if_read(node, at, 1), output_if_read(node, at, 2)};
}

bool needs_weight_gradients(const Node& node) { return !node.outputs[1].unread || !node.outputs[2].unread; }

ColumnWork column_work(const Shape& x, int64_t columns, Packing packing, bool sums, bool sweeps) {
  return {.rows = x.count() / columns,
          .columns = columns,
          .packing = packing,
          .sums = sums ? 2 : 0,
          .sweeps = sweeps};
}

std::vector<Kernel> batch_forward(const Node& node, const Context& context, const ops::BatchNorm& op) {
  const Value& x = node.inputs[0];
  const bool sweeps = !node.outputs[0].unread;
  return in_each(packings_for(streamed_by(node, 1), x.shape[1]), [&](Packing packing) -> Kernel {
    const ColumnPasses passes(context, normalize_columns,
                              column_work(x.shape, x.shape[1], packing, op.training, sweeps));
    return {"batch norm", passes.workspace_bytes(),
            [=](const Operands& at) {
              passes.enqueue({forward_operands(node, at, op.eps), input_of(node, at, 3),
                              input_of(node, at, 4), static_cast<float>(op.momentum), finish_of(node, at)},
                             at.workspace);
            },
            operand_bytes(node) + (op.training && sweeps ? x.bytes() : 0)};
  });
}

std::vector<Kernel> batch_backward(const Node& node, const Context& context, bool training) {
  using Fused = ops::BatchNormReluGrad;
  const Shape& x = node.inputs[0].shape;
  const bool is_fused = node.op.is<Fused>();
  const bool is_gated = is_fused && node.inputs[Fused::gate].present();
  const bool is_given = !is_fused && node.inputs.size() > ops::BatchNormGrad::mean_dweight;
  const bool sums = (training && !is_given) || is_gated || needs_weight_gradients(node);
  const bool sweeps = !node.outputs[0].unread;
  const auto arguments_of = [=](const Operands& at) {
    BatchNormGradArguments arguments{gradient_operands(node, at), training, finish_of(node, at)};
    if (is_given) {
      arguments.mean_dweight = input_of(node, at, ops::BatchNormGrad::mean_dweight);
      arguments.mean_dbias = input_of(node, at, ops::BatchNormGrad::mean_dbias);
    } else if (is_gated) {
      arguments.gating = {input_of(node, at, Fused::addend), false, input_of(node, at, Fused::gate)};
      arguments.gated = output_of(node, at, 3);
    } else if (is_fused) {
      arguments.bias = input_of(node, at, Fused::bias);
    }
    return arguments;
  };
  return in_each(packings_for(streamed_by(node, 2), x[1]), [&](Packing packing) -> Kernel {
    const ColumnPasses passes(context, differentiate_columns, column_work(x, x[1], packing, sums, sweeps));
    return {"batch norm gradient", passes.workspace_bytes(),
            [=](const Operands& at) { passes.enqueue(arguments_of(at), at.workspace); },
            operand_bytes(node) + (sums && sweeps ? node.inputs[0].bytes() + node.inputs[1].bytes() : 0) +
                (is_gated && node.outputs[3].unread ? node.outputs[3].bytes() : 0)};
  });
}

template <class Arguments>
void launch_over_rows(const Context& context, const Packings<Arguments>& kernel, const Arguments& arguments) {
  const RowTiling& tiling = arguments.tiling;
  context.launch_over(kernel.of(untyped_packing(tiling.columns)), tiling.rows * tiling.lanes, arguments);
}

Kernel layer_forward(const Node& node, const Context& context, double eps) {
  const Shape& x = node.inputs[0].shape;
  const RowTiling tiling = row_tiling(x.count() / x[-1], x[-1]);
  return {"layer norm", 0, [=](const Operands& at) {
            launch_over_rows(context, normalize_rows, {forward_operands(node, at, eps), tiling});
          }};
}

Kernel layer_backward(const Node& node, const Context& context) {
  const Shape& x = node.inputs[0].shape;
  const RowTiling tiling = row_tiling(x.count() / x[-1], x[-1]);
  const ColumnPasses passes(context, differentiate_row_weights,
                            column_work(x, x[-1], untyped_packing(x[-1]), true, false));
  return {"layer norm gradient", passes.workspace_bytes(),
          [=](const Operands& at) {
            const NormGradOperands operands = gradient_operands(node, at);
            if (!node.outputs[0].unread) launch_over_rows(context, differentiate_rows, {operands, tiling});
            if (needs_weight_gradients(node)) passes.enqueue({operands}, at.workspace);
          },
          operand_bytes(node) +
              (needs_weight_gradients(node) ? node.inputs[0].bytes() + node.inputs[1].bytes() : 0)};
}

}  // namespace

std::vector<Kernel> normalization_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::BatchNorm>()) return batch_forward(node, context, *op);
  if (const auto* op = node.op.as<ops::BatchNormGrad>()) return batch_backward(node, context, op->training);
  if (const auto* op = node.op.as<ops::BatchNormReluGrad>())
    return batch_backward(node, context, op->norm.training);
  if (const auto* op = node.op.as<ops::LayerNorm>()) return {layer_forward(node, context, op->eps)};
  if (node.op.is<ops::LayerNormGrad>()) return {layer_backward(node, context)};
  return {};
}

}  // namespace plumb::cuda
