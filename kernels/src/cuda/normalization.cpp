#include "cuda/code/normalization.h"

#include "cuda/code/group_norm.h"
#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/tiles.h"
#include "fused_ops.h"
#include "plumb/core/ops/normalization.h"
#include "workspace.h"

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
                              input_of(node, at, 4), static_cast<float>(op.momentum), epilogue_of(node, at)},
                             at.workspace);
            },
            operand_bytes(node) + (op.training && sweeps ? x.bytes() : 0)};
  });
}

std::vector<Kernel> batch_backward(const Node& node, const Context& context, bool training) {
  using Fused = ops::BatchNormReluGrad;
  const Shape& x = node.inputs[0].shape;
  const bool is_fused = node.op.is<Fused>();
  const bool has_relu_output = is_fused && node.inputs[Fused::relu_output].present();
  const bool is_given = !is_fused && node.own_inputs() > ops::BatchNormGrad::mean_dweight;
  const bool sums = (training && !is_given) || has_relu_output || needs_weight_gradients(node);
  const bool sweeps = !node.outputs[0].unread;
  const auto arguments_of = [=](const Operands& at) {
    BatchNormGradArguments arguments{gradient_operands(node, at), training, epilogue_of(node, at)};
    if (is_given) {
      arguments.mean_dweight = input_of(node, at, ops::BatchNormGrad::mean_dweight);
      arguments.mean_dbias = input_of(node, at, ops::BatchNormGrad::mean_dbias);
    } else if (has_relu_output) {
      arguments.relu_gradient = {input_of(node, at, Fused::addend), false,
                                 input_of(node, at, Fused::relu_output)};
      arguments.passed = output_of(node, at, 3);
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
                (has_relu_output && node.outputs[3].unread ? node.outputs[3].bytes() : 0)};
  });
}

bool has_short_rows(const RowTiling& tiling) {
  return tiling.columns % 4 == 0 && tiling.columns <= 4 * RowTiling::packs_per_thread * tiling.lanes;
}

Kernel layer_forward(const Node& node, const Context& context, double eps) {
  const Shape& x = node.inputs[0].shape;
  const RowTiling tiling = row_tiling(x.count() / x[-1], x[-1]);
  const auto entry =
      has_short_rows(tiling) ? normalize_short_rows : normalize_rows.of(untyped_packing(x[-1]));
  return {"layer norm", 0, [=](const Operands& at) {
            context.launch_over(entry, tiling.rows * tiling.lanes,
                                {forward_operands(node, at, eps), tiling, node.op.is<ops::LayerNorm>()});
          }};
}

RowGradArguments row_gradient_arguments(const Node& node, const Operands& at, const RowTiling& tiling) {
  return {gradient_operands(node, at), tiling, node.op.is<ops::LayerNormGrad>(),
          epilogue_of(node, at).addend};
}

Kernel short_rows_backward(const Node& node, const Context& context, const RowTiling& tiling) {
  // A thread's sums of the weights' gradients are plain, and so must be short.
  constexpr int64_t most_rows_per_thread = 64;
  const int64_t turns = ceil_div(tiling.rows * tiling.lanes, tile_threads);
  const int64_t blocks =
      std::max(std::min<int64_t>(turns, context.multiprocessors), ceil_div(turns, most_rows_per_thread));
  constexpr unsigned lanes = 32;
  const ColumnTiling of_partials{tiling.rows,
                                 tiling.columns,
                                 lanes,
                                 static_cast<unsigned>(ceil_div(tiling.columns, lanes)),
                                 static_cast<unsigned>(blocks),
                                 ColumnTiling::second,
                                 nullptr};
  const bool sums = needs_weight_gradients(node);
  return {"layer norm gradient", sums ? 2 * blocks * tiling.columns * sizeof(float) : 0,
          [=](const Operands& at) {
            RowGradArguments arguments = row_gradient_arguments(node, at, tiling);
            RowWeightGradArguments totals{arguments, of_partials};
            if (sums) arguments.partials = totals.tiling.partials = static_cast<float*>(at.workspace);
            context.launch(differentiate_short_rows, blocks, arguments);
            if (sums) context.launch(*differentiate_row_weights.singly, of_partials.strips, totals);
          }};
}

Kernel layer_backward(const Node& node, const Context& context) {
  const Shape& x = node.inputs[0].shape;
  const RowTiling tiling = row_tiling(x.count() / x[-1], x[-1]);
  if (has_short_rows(tiling)) return short_rows_backward(node, context, tiling);
  const Packing packing = untyped_packing(x[-1]);
  const ColumnPasses passes(context, differentiate_row_weights, column_work(x, x[-1], packing, true, false));
  return {"layer norm gradient", passes.workspace_bytes(),
          [=](const Operands& at) {
            const RowGradArguments arguments = row_gradient_arguments(node, at, tiling);
            if (!node.outputs[0].unread)
              context.launch_over(differentiate_rows.of(packing), tiling.rows * tiling.lanes, arguments);
            if (needs_weight_gradients(node)) passes.enqueue({arguments}, at.workspace);
          },
          operand_bytes(node) +
              (needs_weight_gradients(node) ? node.inputs[0].bytes() + node.inputs[1].bytes() : 0)};
}

/// The launches of a group norm, either way.
class GroupPasses {
 public:
  GroupPasses(const Context& context, const Shape& x, int64_t groups)
      : context_(context), packing_(untyped_packing(x[-1])), count_(x.count()) {
    const int64_t pixels = count_ / x[0] / x[-1];
    // As many parts as fill the GPU, but long enough to be worth their sums and short enough for float32.
    const int64_t part_rows =
        std::clamp<int64_t>(count_ / packing_.width / (int64_t{context.multiprocessors} * 2048), 16, 128);
    const int64_t parts = ceil_div(pixels, part_rows);
    tiling_ = {x[0],
               part_rows,
               groups,
               Divisor(pixels),
               Divisor(x[-1]),
               Divisor(parts),
               Divisor(x[-1] / groups),
               row_tiling(x[0] * groups, parts * x[-1] / groups),
               {},
               {}};
    partial_count_ = x[0] * parts * x[-1];
    for (auto& sums : partials_) sums = workspace_.add(sizeof(float) * partial_count_);
    for (auto& terms : terms_) terms = workspace_.add(sizeof(float) * x[0] * groups);
  }

  size_t workspace_bytes() const { return workspace_.bytes(); }
  RowTiling of_channels() const {
    return row_tiling(tiling_.channels.value(), tiling_.samples * tiling_.parts.value());
  }

  GroupTiling tiling(const Operands& at) const {
    GroupTiling placed = tiling_;
    for (const int index : {0, 1}) {
      placed.partials[index] = partials_[index].at<float>(at);
      placed.terms[index] = terms_[index].at<float>(at);
    }
    return placed;
  }

  /// The totals have work for so many threads besides those of the groups.
  template <class Arguments>
  void enqueue(const Packings<Arguments>& sum, const Entry<Arguments>& total,
               const Packings<Arguments>* sweep, const Arguments& arguments, int64_t threads = 0) const {
    context_.launch_over(sum, packing_, partial_count_, arguments);
    context_.launch_over(total, std::max(threads, tiling_.of_groups.rows * tiling_.of_groups.lanes),
                         arguments);
    if (sweep != nullptr) context_.launch_over(*sweep, packing_, count_, arguments);
  }

 private:
  Context context_;
  Packing packing_;
  int64_t count_, partial_count_ = 0;
  GroupTiling tiling_{};
  Workspace workspace_;
  std::array<Scratch<std::byte>, 2> partials_, terms_;
};

Kernel group_forward(const Node& node, const Context& context, const ops::GroupNorm& op) {
  const GroupPasses passes(context, node.inputs[0].shape, op.groups);
  return {"group norm", passes.workspace_bytes(),
          [=](const Operands& at) {
            passes.enqueue(sum_group_moments, find_group_statistics,
                           node.outputs[0].unread ? nullptr : &normalize_groups,
                           {forward_operands(node, at, op.eps), passes.tiling(at)});
          },
          operand_bytes(node) + node.inputs[0].bytes()};
}

Kernel group_backward(const Node& node, const Context& context) {
  const GroupPasses passes(context, node.inputs[0].shape, node.inputs[3].shape[1]);
  const RowTiling of_channels = passes.of_channels();
  return {"group norm gradient", passes.workspace_bytes(),
          [=](const Operands& at) {
            passes.enqueue(sum_group_products, find_group_slopes,
                           node.outputs[0].unread ? nullptr : &differentiate_groups,
                           {gradient_operands(node, at), passes.tiling(at), of_channels},
                           of_channels.rows * of_channels.lanes);
          },
          operand_bytes(node) + node.inputs[0].bytes() + node.inputs[1].bytes()};
}

}  // namespace

std::vector<Kernel> normalization_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::BatchNorm>()) return batch_forward(node, context, *op);
  if (const auto* op = node.op.as<ops::BatchNormGrad>()) return batch_backward(node, context, op->training);
  if (const auto* op = node.op.as<ops::BatchNormReluGrad>())
    return batch_backward(node, context, op->norm.training);
  if (const auto* op = node.op.as<ops::LayerNorm>()) return {layer_forward(node, context, op->eps)};
  if (const auto* op = node.op.as<ops::RmsNorm>()) return {layer_forward(node, context, op->eps)};
  if (node.op.is<ops::LayerNormGrad, ops::RmsNormGrad>()) return {layer_backward(node, context)};
  if (const auto* op = node.op.as<ops::GroupNorm>()) return {group_forward(node, context, *op)};
  if (node.op.is<ops::GroupNormGrad>()) return {group_backward(node, context)};
  return {};
}

}  // namespace plumb::cuda
