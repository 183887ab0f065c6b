#include "plumb/core/ops/normalization.h"

#include <cmath>

#include "cpu/common/chain.h"
#include "cpu/optional_row.h"
#include "cpu/tuned/column_totals.h"
#include "cpu/tuned/kernels.h"
#include "fused_ops.h"

namespace plumb::cpu::tuned {
namespace {

/// Calls visit(rows) on pieces that stay in cache from one loop to the next.
template <class Visit>
void for_cached_rows(Range rows, int64_t columns, const Visit& visit) {
  const int64_t height = round_up(ceil_div(4096, columns), 8);
  for (int64_t first = rows.begin; first < rows.end; first += height)
    visit(block_from(first, height, rows.end));
}

/// To some rows of output 0.
template <class T>
void store_affine(const Context& context, const Operands& operands, simd::ColumnAffine<T> terms, Range rows,
                  int64_t columns, const simd::EpilogueOf<T>& epilogue = {}) {
  const int64_t offset = rows.begin * columns;
  terms.x += offset;
  if (terms.other != nullptr) terms.other += offset;
  context.simd_for<T>().column_affine(terms, rows.size(), columns, operands.out<T>() + offset,
                                      shifted(epilogue, offset));
}

/// Makes output 0, with the node's epilogue. Only floats can have a chain for one.
template <class T>
class AffinePass {
 public:
  AffinePass(const Node& node, const Context& context) : node_(node), context_(context) {
    if (!FixedEpilogue::of(node)) chain_ = in_place_chain(node, node.epilogue, context.simd.map_of);
  }

  void operator()(const Operands& operands, const simd::ColumnAffine<T>& terms) const {
    if (node_.outputs[0].unread) return;
    const int64_t columns = node_.outputs[0].shape[1];
    context_.pool.for_ranges(node_.outputs[0].shape.count() / columns, grain_for(columns),
                             [&](int64_t begin, int64_t end) {
                               if (!chain_)
                                 return store_affine(context_, operands, terms, {begin, end}, columns,
                                                     epilogue_of<T>(node_, operands));
                               for_cached_rows({begin, end}, columns, [&](Range rows) {
                                 store_affine(context_, operands, terms, rows, columns);
                                 chain_(operands, rows.begin * columns, rows.end * columns);
                               });
                             });
  }

 private:
  Node node_;
  Context context_;
  InPlaceChain chain_;
};

template <class T>
Kernel batch_norm(const Node& node, const ops::BatchNorm& op, const Context& context) {
  const int64_t columns = node.inputs[0].shape[1];
  const int64_t rows = node.inputs[0].shape.count() / columns;
  Workspace workspace;
  const ColumnTotals column_totals(context, workspace, rows, columns);
  const Scratch<float> scales = workspace.add(columns);
  const AffinePass<T> affine(node, context);
  return {"batch norm", workspace.bytes(), [=](const Operands& operands) {
            const T* x = operands.in<T>(0);
            const auto add_moments = [&](Range some, float* first, float* second) {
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
                running_var = static_cast<float>(
                    std::lerp(double{running_var}, variance * count / (count - 1), op.momentum));
              }
              const double inverse_std = 1 / std::sqrt(variance + op.eps);
              operands.out(1)[c] = static_cast<float>(mean);
              operands.out(2)[c] = static_cast<float>(inverse_std);
              scales.at(operands)[c] = operands.out(2)[c] * operands.in(1)[c];
            }
            affine(operands, {x, operands.out(1), scales.at(operands), operands.in(2)});
          }};
}

/// With `steps`, the node is an ops::ChainedBatchNormGrad. Its first pass leaves their result in output 0.
template <class T>
Kernel batch_norm_grad(const Node& node, const ops::BatchNormGrad& op, const Epilogue& steps,
                       const Context& context) {
  const int64_t columns = node.inputs[1].shape[1];
  const int64_t rows = node.inputs[1].shape.count() / columns;
  Workspace workspace;
  const ColumnTotals column_totals(context, workspace, rows, columns);
  const Scratch<float> terms = workspace.add(columns, 3);
  const AffinePass<T> affine(node, context);
  const InPlaceChain chain = steps.empty() ? nullptr : in_place_chain(node, steps, context.simd.map_of);
  const bool is_given = !chain && node.own_inputs() > ops::BatchNormGrad::mean_dweight;
  const bool sums = !is_given || !node.outputs[1].unread || !node.outputs[2].unread;
  return {"batch norm", workspace.bytes(), [=](const Operands& operands) {
            const T* dy = chain ? operands.out<T>() : operands.in<T>(0);
            const T* x = operands.in<T>(1);
            const float* mean = operands.in(3);
            float* const slope = terms.at(operands, 0);
            float* const shift = terms.at(operands, 1);
            float* const scale = terms.at(operands, 2);
            for (int64_t c = 0; c < columns; ++c) scale[c] = operands.in(4)[c] * operands.in(2)[c];
            const auto add_products = [&](Range run, float* first, float* second) {
              for_cached_rows(run, columns, [&](Range some) {
                if (chain) {
                  store_affine<T>(context, operands, {x, mean, scale, operands.in(0)}, some, columns);
                  chain(operands, some.begin * columns, some.end * columns);
                }
                context.simd_for<T>().column_products(dy + some.begin * columns, x + some.begin * columns,
                                                      mean, some.size(), columns, first, second);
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
            affine(operands, {x, mean, slope, shift, dy, scale});
          }};
}

Kernel layer_norm(const Node& node, double eps, bool centered, const Context& context) {
  const int64_t columns = node.inputs[0].shape[-1];
  const int64_t rows = node.inputs[0].shape.count() / columns;
  Workspace workspace;
  const OptionalRow weights(node, 1, columns, 1, workspace);
  const OptionalRow biases(node, 2, columns, 0, workspace);
  return {"layer norm", workspace.bytes(), [=](const Operands& operands) {
            const float* weight = weights(operands);
            const float* bias = biases(operands);
            context.pool.for_ranges(rows, grain_for(columns), [&](int64_t begin, int64_t end) {
              context.simd.layer_norm({end - begin, columns, operands.in(0) + begin * columns, weight,
                                       operands.out(1) + begin, operands.out(2) + begin, centered},
                                      bias, static_cast<float>(eps), operands.out() + begin * columns);
            });
          }};
}

Kernel layer_norm_grad(const Node& node, bool centered, const Context& context) {
  const int64_t columns = node.inputs[0].shape[-1];
  const int64_t rows = node.inputs[0].shape.count() / columns;
  Workspace workspace;
  const ColumnTotals column_totals(context, workspace, rows, columns);
  const OptionalRow weights(node, 2, columns, 1, workspace);
  return {
      "layer norm", workspace.bytes(), [=](const Operands& operands) {
        const float* weight = weights(operands);
        const double* totals = column_totals(operands, rows, [&](Range some, float* dweight, float* dbias) {
          const int64_t offset = some.begin * columns;
          context.simd.layer_norm_grad({some.size(), columns, operands.in(1) + offset, weight,
                                        operands.in(3) + some.begin, operands.in(4) + some.begin, centered},
                                       operands.in(0) + offset, operands.out() + offset, dweight, dbias);
          apply_epilogue(node, context, operands, {offset, some.end * columns});
        });
        column_totals.store(totals, operands.out(1));
        column_totals.store(totals + columns, operands.out(2));
      }};
}

}  // namespace

std::vector<Kernel> normalization_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::BatchNorm>())
    return {with_activation_type(node, [&]<class T> { return batch_norm<T>(node, *op, context); })};
  if (const auto* op = node.op.as<ops::BatchNormGrad>())
    return {with_activation_type(node, [&]<class T> { return batch_norm_grad<T>(node, *op, {}, context); })};
  if (const auto* op = node.op.as<ops::ChainedBatchNormGrad>())
    return {batch_norm_grad<float>(node, op->norm, op->steps, context)};
  if (const auto* op = node.op.as<ops::LayerNorm>()) return {layer_norm(node, op->eps, true, context)};
  if (const auto* op = node.op.as<ops::RmsNorm>()) return {layer_norm(node, op->eps, false, context)};
  if (node.op.is<ops::LayerNormGrad, ops::RmsNormGrad>())
    return {layer_norm_grad(node, node.op.is<ops::LayerNormGrad>(), context)};
  return {};
}

}  // namespace plumb::cpu::tuned
