#include "cuda/code/loss.h"

#include "cuda/kernels.h"
#include "cuda/sum.h"
#include "plumb/core/ops/loss.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

/// Up to here one block is expected to take less time than many blocks and a second launch.
constexpr int64_t most_values_in_one_block = 16384;
constexpr int64_t loss_blocks_per_multiprocessor = 4;

/// For a kernel that has work for `threads`.
int64_t loss_blocks(const Node& node, const Context& context, int64_t threads) {
  if (node.inputs[0].shape.count() <= most_values_in_one_block) return 1;
  return std::min(ceil_div(threads, tile_threads), loss_blocks_per_multiprocessor * context.multiprocessors);
}

Kernel classification(const Node& node, const Context& context, const ops::CrossEntropy& op) {
  const RowTiling tiling = row_tiling(node.inputs[1].shape.count(), node.inputs[0].shape[-1]);
  const int64_t blocks = loss_blocks(node, context, tiling.rows * tiling.lanes);
  const int64_t weighing_blocks = blocks > 1 ? loss_blocks(node, context, tiling.rows) : 0;
  Workspace workspace;
  const auto weights = workspace.add(weighing_blocks * sizeof(double));
  const auto losses = workspace.add(blocks > 1 ? blocks * sizeof(double) : 0);
  const auto ended = workspace.add(blocks > 1 ? sizeof(unsigned) : 0);
  return {"cross-entropy", workspace.bytes(), [=](const Operands& at) {
            const bool reduces = op.reduction != Reduction::none;
            const CrossEntropyArguments arguments{
                .logits = input_of(node, at, 0),
                .weight = input_of(node, at, 2),
                .labels = at.in<int64_t>(1),
                .ignores = op.ignore_index.has_value(),
                .ignore_index = op.ignore_index.value_or(0),
                .averages = op.reduction == Reduction::mean,
                .smoothing = static_cast<float>(op.label_smoothing),
                .row_losses = reduces ? Buffer{} : output_if_read(node, at, 0),
                .loss = reduces ? output_if_read(node, at, 0) : Buffer{},
                .gradient = output_if_read(node, at, 1),
                .total_weight = output_if_read(node, at, ops::CrossEntropy::total_weight),
                .total_loss = output_if_read(node, at, ops::CrossEntropy::total_loss),
                .tiling = tiling,
                .weighing_blocks = static_cast<int>(weighing_blocks),
                .block_weights = weights.at<double>(at),
                .block_losses = losses.at<double>(at),
                .ended_blocks = ended.at<unsigned>(at)};
            if (blocks > 1) context.launch(weigh_labels, weighing_blocks, arguments);
            context.launch(cross_entropy_rows.of(untyped_packing(tiling.columns)), blocks, arguments);
          }};
}

/// Adds up its blocks' shares of the loss if there are several.
Kernel regression(const Node& node, const Context& context) {
  const int64_t count = node.inputs[0].shape.count();
  const Packing packing = untyped_packing(count);
  const int64_t blocks = loss_blocks(node, context, count / packing.width);
  const Sum sum(context, {{{blocks}, DType::float32}}, {{{}, DType::float32}}, {1});
  Workspace workspace;
  const auto partial = workspace.add(blocks * sizeof(float));
  const auto for_sum = workspace.add(sum.workspace_bytes());
  return {"squared error", workspace.bytes(), [=](const Operands& at) {
            const Buffer loss = output_of(node, at);
            const Buffer shares = blocks == 1 ? loss : Buffer{partial.at(at), DType::float32};
            context.launch(
                squared_errors.of(packing), blocks,
                {input_of(node, at, 0), input_of(node, at, 1), output_if_read(node, at, 1), count, shares});
            if (blocks > 1 && !node.outputs[0].unread) sum.enqueue(shares, loss, for_sum.at(at));
          }};
}

}  // namespace

std::vector<Kernel> loss_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::CrossEntropy>()) return {classification(node, context, *op)};
  if (node.op.is<ops::MeanSquaredError>()) return {regression(node, context)};
  return {};
}

}  // namespace plumb::cuda
