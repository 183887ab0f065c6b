#include "cuda/code/normalization.h"

#include "cuda/kernels.h"
#include "cuda/tiles.h"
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

ColumnPasses column_passes(const Context& context, const Shape& x, int64_t columns, bool sums, bool sweeps) {
  return {context,
          {.rows = x.count() / columns,
           .columns = columns,
           .width = width_for(columns),
           .sums = sums ? 2 : 0,
           .sweeps = sweeps}};
}

Kernel batch_forward(const Node& node, const Context& context, const ops::BatchNorm& op) {
  const Shape& x = node.inputs[0].shape;
  const ColumnPasses passes = column_passes(context, x, x[1], op.training, !node.outputs[0].unread);
  return {"batch norm", passes.workspace_bytes(), [=](const Operands& at) {
            passes.enqueue(normalize_columns,
                           {forward_operands(node, at, op.eps), input_of(node, at, 3), input_of(node, at, 4),
                            static_cast<float>(op.momentum), finish_of(node, at)},
                           at.workspace);
          }};
}

Kernel batch_backward(const Node& node, const Context& context, bool training) {
  const Shape& x = node.inputs[0].shape;
  const bool is_given = node.inputs.size() > ops::BatchNormGrad::mean_dweight;
  const bool sums = (training && !is_given) || needs_weight_gradients(node);
  const ColumnPasses passes = column_passes(context, x, x[1], sums, !node.outputs[0].unread);
  return {"batch norm gradient", passes.workspace_bytes(), [=](const Operands& at) {
            ColumnGradArguments arguments{gradient_operands(node, at), training, finish_of(node, at)};
            if (is_given) {
              arguments.mean_dweight = input_of(node, at, ops::BatchNormGrad::mean_dweight);
              arguments.mean_dbias = input_of(node, at, ops::BatchNormGrad::mean_dbias);
            }
            passes.enqueue(differentiate_columns, arguments, at.workspace);
          }};
}

template <class Arguments>
void launch_over_rows(const Context& context, const Widths<Arguments>& kernel, const Arguments& arguments) {
  const RowTiling& tiling = arguments.tiling;
  context.launch_over(kernel.of(width_for(tiling.columns)), tiling.rows * tiling.lanes, arguments);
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
  const ColumnPasses passes = column_passes(context, x, x[-1], true, false);
  return {"layer norm gradient", passes.workspace_bytes(), [=](const Operands& at) {
            const NormGradOperands operands = gradient_operands(node, at);
            if (!node.outputs[0].unread) launch_over_rows(context, differentiate_rows, {operands, tiling});
            if (needs_weight_gradients(node))
              passes.enqueue(differentiate_row_weights, {operands}, at.workspace);
          }};
}

}  // namespace

std::vector<Kernel> normalization_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::BatchNorm>()) return {batch_forward(node, context, *op)};
  if (const auto* op = node.op.as<ops::BatchNormGrad>()) return {batch_backward(node, context, op->training)};
  if (const auto* op = node.op.as<ops::LayerNorm>()) return {layer_forward(node, context, op->eps)};
  if (node.op.is<ops::LayerNormGrad>()) return {layer_backward(node, context)};
  return {};
}

}  // namespace plumb::cuda
