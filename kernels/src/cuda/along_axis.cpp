#include "cuda/code/along_axis.h"

#include "cuda/kernels.h"
#include "cuda/tiles.h"
#include "lines.h"
#include "plumb/core/ops/ranking.h"
#include "plumb/core/ops/softmax.h"
#include "plumb/core/ops/sums.h"

namespace plumb::cuda {
namespace {

LineTiling line_tiling(const Node& node, int axis, const Context& context) {
  const Lines lines = Lines::of(node, axis);
  LineTiling tiling{row_tiling(lines.count, node.inputs[0].shape[axis]), Divisor(lines.inner)};
  // Lines that are side by side are read best by one thread each, if that keeps the GPU busy.
  while (lines.inner > 1 && tiling.lanes > 1 &&
         lines.count * tiling.lanes > int64_t{4} * context.multiprocessors * tile_threads)
    tiling.lanes /= 2;
  return tiling;
}

Packing packing_of_lines(const LineTiling& lines) {
  return lines.step() == 1 ? untyped_packing(lines.columns) : Packing{1};
}

/// `make` gives the arguments for some operands.
template <class Arguments, class Make>
Kernel over_lines(const Context& context, const Entry<Arguments>& entry, const LineTiling& lines,
                  const Make& make) {
  return {"lines", 0, [=](const Operands& at) {
            const Arguments arguments = make(at);
            context.launch_over(entry, lines.rows * lines.lanes, arguments);
          }};
}

Kernel softmax_along(const Node& node, const Context& context, int axis, SoftmaxArguments::Form form) {
  const LineTiling lines = line_tiling(node, axis, context);
  return over_lines(context, softmax_lines.of(packing_of_lines(lines)), lines, [=](const Operands& at) {
    return SoftmaxArguments{input_of(node, at, 0), output_of(node, at), lines, form};
  });
}

Kernel softmax_gradient_along(const Node& node, const Context& context, const ops::SoftmaxGrad& op) {
  const LineTiling lines = line_tiling(node, op.axis, context);
  return over_lines(context, softmax_grad_lines.of(packing_of_lines(lines)), lines, [=](const Operands& at) {
    return SoftmaxGradArguments{input_of(node, at, 0), input_of(node, at, 1), output_of(node, at), lines,
                                op.logarithm};
  });
}

Kernel rank_along(const Node& node, const Context& context, const ops::Ranking& op) {
  const LineTiling lines = line_tiling(node, op.axis, context);
  return over_lines(context, rank_lines, lines, [=](const Operands& at) {
    return RankingArguments{.x = input_of(node, at, 0),
                            .values = output_of(node, at),
                            .places = at.out<int64_t>(1),
                            .lines = lines,
                            .count = op.count,
                            .largest_first = op.largest_first,
                            .nan_first = op.nan_first};
  });
}

Kernel sum_along(const Node& node, const Context& context, const Entry<LineSumArguments>& entry, int axis,
                 bool from_the_end = false) {
  const LineTiling lines = line_tiling(node, axis, context);
  return over_lines(context, entry, lines, [=](const Operands& at) {
    return LineSumArguments{input_of(node, at, 0), output_of(node, at), lines, from_the_end};
  });
}

}  // namespace

std::vector<Kernel> along_axis_kernels(const Node& node, const Context& context) {
  using enum SoftmaxArguments::Form;
  if (const auto* op = node.op.as<ops::Softmax>()) return {softmax_along(node, context, op->axis, shares)};
  if (const auto* op = node.op.as<ops::LogSoftmax>())
    return {softmax_along(node, context, op->axis, logarithms)};
  if (const auto* op = node.op.as<ops::LogSumExp>())
    return {softmax_along(node, context, op->axis, log_of_total)};
  if (const auto* op = node.op.as<ops::SoftmaxGrad>()) return {softmax_gradient_along(node, context, *op)};
  if (const auto* op = ops::Ranking::of(node.op)) return {rank_along(node, context, *op)};
  if (const auto* op = node.op.as<ops::CumSum>())
    return {sum_along(node, context, running_sums, op->axis, op->from_the_end)};
  if (const auto* op = node.op.as<ops::IntegerSum>())
    return {sum_along(node, context, integer_sums, op->axis)};
  return {};
}

}  // namespace plumb::cuda
