#include "cpu/optional_row.h"
#include "cpu/tuned/column_totals.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/staging.h"
#include "plumb/core/ops/normalization.h"

namespace plumb::cpu::tuned {
namespace {

/// Few enough that each operand's piece stays in the first cache.
int64_t staged_rows(int64_t columns) { return ceil_div(2048, columns); }

Kernel layer_norm(const Node& node, double eps, bool centered, const Context& context) {
  const int64_t columns = node.inputs[0].shape[-1];
  const int64_t rows = node.inputs[0].shape.count() / columns;
  const int64_t piece = staged_rows(columns);
  Workspace workspace;
  const OptionalRow weights(node, 1, columns, 1, workspace);
  const OptionalRow biases(node, 2, columns, 0, workspace);
  const Staging x(context, workspace, node.inputs[0], piece * columns, rows);
  const Staging y(context, workspace, node.outputs[0], piece * columns, rows);
  return workspace.kernel("layer norm", [=](const Operands& operands) {
    const float* weight = weights(operands);
    const float* bias = biases(operands);
    context.pool.for_ranges(rows, grain_for(columns), [&](int64_t begin, int64_t end, int thread) {
      for_blocks({begin, end}, piece, [&](Range some) {
        const Range values = values_of(some, columns);
        context.simd.layer_norm({some.size(), columns, x.read(operands, thread, 0, values), weight,
                                 operands.out(1) + some.begin, operands.out(2) + some.begin, centered},
                                bias, static_cast<float>(eps), y.place(operands, thread, values.begin));
        y.store(operands, thread, values);
      });
    });
  });
}

Kernel layer_norm_grad(const Node& node, bool centered, const Context& context) {
  const int64_t columns = node.inputs[0].shape[-1];
  const int64_t rows = node.inputs[0].shape.count() / columns;
  const int64_t piece = staged_rows(columns);
  Workspace workspace;
  const ColumnTotals column_totals(context, workspace, rows, columns);
  const OptionalRow weights(node, 2, columns, 1, workspace);
  const Staging dy(context, workspace, node.inputs[0], piece * columns, rows);
  const Staging x(context, workspace, node.inputs[1], piece * columns, rows);
  const Staging dx(context, workspace, node.outputs[0], piece * columns, rows);
  Kernel kernel = workspace.kernel("layer norm", [=](const Operands& operands) {
    const float* weight = weights(operands);
    const auto go_back = [&](Range run, int thread, float* dweight, float* dbias) {
      for_blocks(run, piece, [&](Range some) {
        const Range values = values_of(some, columns);
        context.simd.layer_norm_grad({some.size(), columns, x.read(operands, thread, 1, values), weight,
                                      operands.in(3) + some.begin, operands.in(4) + some.begin, centered},
                                     dy.read(operands, thread, 0, values),
                                     dx.place(operands, thread, values.begin), dweight, dbias);
        dx.finish(node, operands, thread, values);
      });
    };
    const double* totals = column_totals(operands, rows, go_back);
    column_totals.store(totals, operands.out(1));
    column_totals.store(totals + columns, operands.out(2));
  });
  kernel.in_place = {{0}};
  return kernel;
}

}  // namespace

std::vector<Kernel> layer_norm_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::LayerNorm>()) return {layer_norm(node, op->eps, true, context)};
  if (const auto* op = node.op.as<ops::RmsNorm>()) return {layer_norm(node, op->eps, false, context)};
  if (node.op.is<ops::LayerNormGrad, ops::RmsNormGrad>())
    return {layer_norm_grad(node, node.op.is<ops::LayerNormGrad>(), context)};
  return {};
}

}  // namespace plumb::cpu::tuned
