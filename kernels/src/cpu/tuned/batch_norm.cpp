#include <cmath>

#include "cpu/common/chain.h"
#include "cpu/tuned/column_totals.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/staging.h"
#include "fused_ops.h"

namespace plumb::cpu::tuned {
namespace {

/// A batch norm's activation as a matrix, with a column for each channel.
struct NormMatrix {
  explicit NormMatrix(const Node& node)
      : columns(node.outputs[0].shape[1]),
        rows(node.outputs[0].shape.count() / columns),
        piece(std::min(rows, round_up(ceil_div(4096, columns), 8))) {}

  int64_t columns, rows;
  /// The rows that stay in cache from one loop to the next.
  int64_t piece;
};

/// Makes output 0, with the node's FixedEpilogue.
template <class T, class Other>
void store_affine(const Node& node, const Context& context, const Operands& operands,
                  const simd::NormLoops<T, Other>& loops, const simd::ColumnAffine<T, Other>& terms) {
  const NormMatrix matrix(node);
  context.pool.for_ranges(matrix.rows, grain_for(matrix.columns), [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * matrix.columns;
    simd::ColumnAffine<T, Other> some = terms;
    some.x += offset;
    if (some.other != nullptr) some.other += offset;
    loops.column_affine(some, end - begin, matrix.columns, operands.out<T>() + offset,
                        shifted(epilogue_of<T>(node, operands), offset));
  });
}

/// Takes a piece of a norm's result through a chain of steps, in float32.
template <class T>
class NormChain {
 public:
  NormChain(const Node& node, const Epilogue& steps, const Context& context)
      : context_(context),
        columns_(NormMatrix(node).columns),
        chain_(inner_chain(node, steps, context.simd.map_of, context.simd.conversions)) {}

  /// `normalized` and `y`, which may be the same, are for these rows alone.
  void operator()(const Operands& operands, simd::ColumnAffine<T> terms, Range rows, float* normalized,
                  float* y) const {
    terms.x += rows.begin * columns_;
    context_.simd_for<T>().affine_to_chain(terms, rows.size(), columns_, normalized);
    chain_(operands, rows.begin * columns_, rows.end * columns_, normalized, y);
  }

 private:
  Context context_;
  int64_t columns_;
  InnerChain chain_;
};

template <class T>
Kernel batch_norm(const Node& node, const ops::BatchNorm& op, const Context& context) {
  const NormMatrix matrix(node);
  const int64_t columns = matrix.columns;
  const int64_t rows = matrix.rows;
  Workspace workspace;
  const ColumnTotals column_totals(context, workspace, rows, columns);
  const Scratch<float> scales = workspace.add(columns);
  std::optional<NormChain<T>> chain;
  if (!FixedEpilogue::of(node)) chain.emplace(node, node.epilogue, context);
  const Staging y(context, workspace, node.outputs[0], chain ? matrix.piece * columns : 0,
                  ceil_div(rows, matrix.piece));
  const auto normalize = [=](const Operands& operands) {
    const simd::ColumnAffine<T> terms{operands.in<T>(0), operands.out(1), scales.at(operands),
                                      operands.in(2)};
    if (!chain) return store_affine(node, context, operands, context.simd_for<T>().norm, terms);
    context.pool.for_ranges(rows, matrix.piece, [&](int64_t begin, int64_t end, int thread) {
      for_blocks({begin, end}, matrix.piece, [&](Range some) {
        float* const place = y.place(operands, thread, some.begin * columns);
        (*chain)(operands, terms, some, place, place);
        y.store(operands, thread, values_of(some, columns));
      });
    });
  };
  return workspace.kernel("batch norm", [=, is_read = !node.outputs[0].unread](const Operands& operands) {
    const T* x = operands.in<T>(0);
    const auto add_moments = [&](Range some, int /*thread*/, float* first, float* second) {
      const T* top = x + some.begin * columns;
      context.simd_for<T>().column_moments(top, top, some.size(), columns, first, second);
    };
    const double* totals = op.training ? column_totals(operands, rows, add_moments, x) : nullptr;
    const auto count = static_cast<double>(rows);
    for (int64_t c = 0; c < columns; ++c) {
      float& running_mean = operands.in(3)[c];
      float& running_var = operands.in(4)[c];
      double mean = running_mean;
      double variance = running_var;
      if (op.training) {
        mean = totals[c] / count;
        variance = std::max(totals[columns + c] / count - mean * mean, 0.0);
        running_mean = static_cast<float>(std::lerp(double{running_mean}, mean, op.momentum));
        running_var =
            static_cast<float>(std::lerp(double{running_var}, variance * count / (count - 1), op.momentum));
      }
      const double inverse_std = 1 / std::sqrt(variance + op.eps);
      operands.out(1)[c] = static_cast<float>(mean);
      operands.out(2)[c] = static_cast<float>(inverse_std);
      scales.at(operands)[c] = operands.out(2)[c] * operands.in(1)[c];
    }
    if (is_read) normalize(operands);
  });
}

/// dy is of type Gradient. With `steps`, the node is an ops::ChainedBatchNormGrad, whose first pass makes dy
/// in float32: in output 0, if that has the room.
template <class T, class Gradient>
Kernel batch_norm_grad(const Node& node, const ops::BatchNormGrad& op, const Epilogue& steps,
                       const simd::NormLoops<T, Gradient>& loops, const Context& context) {
  const NormMatrix matrix(node);
  const int64_t columns = matrix.columns;
  const int64_t rows = matrix.rows;
  Workspace workspace;
  const ColumnTotals column_totals(context, workspace, rows, columns);
  const Scratch<float> terms = workspace.add(columns, 3);
  constexpr bool is_apart = !std::is_same_v<T, Gradient>;
  const Scratch<float> apart = workspace.add(is_apart ? rows * columns : 0);
  std::optional<NormChain<T>> chain;
  if (!steps.empty()) chain.emplace(node, steps, context);
  // Not in output 0, where the chain's operand may lie.
  const Scratch<float> normalized =
      workspace.add_per_thread(chain ? matrix.piece * columns : 0, context.threads(), rows);
  const bool is_given = !chain && node.own_inputs() > ops::BatchNormGrad::mean_dweight;
  const bool sums = !is_given || !node.outputs[1].unread || !node.outputs[2].unread;
  Kernel kernel = workspace.kernel("batch norm", [=](const Operands& operands) {
    void* const made = is_apart ? apart.at(operands) : operands.outputs[0];
    const auto* dy = static_cast<const Gradient*>(chain ? made : operands.inputs[0]);
    const T* x = operands.in<T>(1);
    const float* mean = operands.in(3);
    float* const slope = terms.at(operands, 0);
    float* const shift = terms.at(operands, 1);
    float* const scale = terms.at(operands, 2);
    for (int64_t c = 0; c < columns; ++c) scale[c] = operands.in(4)[c] * operands.in(2)[c];
    const auto add_products = [&](Range run, int thread, float* first, float* second) {
      for_blocks(run, matrix.piece, [&](Range some) {
        const int64_t offset = some.begin * columns;
        if (chain)
          (*chain)(operands, {x, mean, scale, operands.in(0)}, some, normalized.at(operands, thread),
                   static_cast<float*>(made) + offset);
        loops.column_products(dy + offset, x + offset, mean, some.size(), columns, first, second);
      });
    };
    const double* totals = sums ? column_totals(operands, rows, add_products) : nullptr;
    // Running statistics do not move with x.
    const double share = !op.training ? 0 : -1 / static_cast<double>(is_given ? 1 : rows);
    for (int64_t c = 0; c < columns; ++c) {
      const double inverse_std = operands.in(4)[c];
      double dweight = sums ? totals[columns + c] * inverse_std : 0;
      double dbias = sums ? totals[c] : 0;
      operands.out(1)[c] = static_cast<float>(dweight);
      operands.out(2)[c] = static_cast<float>(dbias);
      if (is_given) {
        dweight = operands.in(ops::BatchNormGrad::mean_dweight)[c];
        dbias = operands.in(ops::BatchNormGrad::mean_dbias)[c];
      }
      slope[c] = static_cast<float>(share * scale[c] * dweight * inverse_std);
      shift[c] = static_cast<float>(share * scale[c] * dbias);
    }
    if (!node.outputs[0].unread)
      store_affine<T, Gradient>(node, context, operands, loops, {x, mean, slope, shift, dy, scale});
  });
  if (!chain) kernel.in_place = {{0}};
  for (int input = ops::ChainedBatchNormGrad::first_operand; chain && input < node.own_inputs(); ++input)
    kernel.in_place.push_back({input});
  return kernel;
}

}  // namespace

std::vector<Kernel> batch_norm_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::BatchNorm>())
    return {with_activation_type(node, [&]<class T> { return batch_norm<T>(node, *op, context); })};
  if (const auto* op = node.op.as<ops::BatchNormGrad>())
    return {with_activation_type(
        node, [&]<class T> { return batch_norm_grad(node, *op, {}, context.simd_for<T>().norm, context); })};
  if (const auto* op = node.op.as<ops::ChainedBatchNormGrad>())
    return {with_activation_type(node.inputs[1].dtype, [&]<class T> {
      return batch_norm_grad(node, op->norm, op->steps, context.simd_for<T>().chained_norm, context);
    })};
  return {};
}

}  // namespace plumb::cpu::tuned
