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

/// Runs `entry`, which has work for `threads`, and adds up its blocks' shares of the loss if there are
/// several.
template <class Arguments, class MakeArguments>
Kernel loss_kernel(const char* name, const Node& node, const Context& context, const Entry<Arguments>& entry,
                   int64_t threads, const MakeArguments& make_arguments) {
  const int64_t blocks = node.inputs[0].shape.count() <= most_values_in_one_block
                             ? 1
                             : std::min(ceil_div(threads, entry.threads),
                                        loss_blocks_per_multiprocessor * context.multiprocessors);
  const Sum sum(context, {{{blocks}, DType::float32}}, {{{}, DType::float32}}, {1});
  Workspace workspace;
  const Scratch shares = workspace.add(blocks * sizeof(float));
  const Scratch for_sum = workspace.add(sum.workspace_bytes());
  return {name, workspace.bytes(), [=](const Operands& at) {
            const Buffer loss = output_of(node, at);
            Arguments arguments = make_arguments(at);
            arguments.shares = blocks == 1 ? loss : Buffer{shares.at(at), DType::float32};
            context.launch(entry, blocks, arguments);
            if (blocks > 1 && !node.outputs[0].unread) sum.enqueue(arguments.shares, loss, for_sum.at(at));
          }};
}

Kernel classification(const Node& node, const Context& context) {
  const Shape& logits = node.inputs[0].shape;
  const RowTiling tiling = row_tiling(logits[0], logits[1]);
  return loss_kernel("cross-entropy", node, context, cross_entropy_rows.of(untyped_packing(tiling.columns)),
                     tiling.rows * tiling.lanes, [=](const Operands& at) {
                       return CrossEntropyArguments{input_of(node, at, 0), at.in<int64_t>(1),
                                                    output_if_read(node, at, 1), tiling};
                     });
}

Kernel regression(const Node& node, const Context& context) {
  const int64_t count = node.inputs[0].shape.count();
  const Packing packing = untyped_packing(count);
  return loss_kernel("squared error", node, context, squared_errors.of(packing), count / packing.width,
                     [=](const Operands& at) {
                       return SquaredErrorArguments{input_of(node, at, 0), input_of(node, at, 1),
                                                    output_if_read(node, at, 1), count};
                     });
}

}  // namespace

std::vector<Kernel> loss_kernels(const Node& node, const Context& context) {
  if (node.op.is<ops::CrossEntropy>()) return {classification(node, context)};
  if (node.op.is<ops::MeanSquaredError>()) return {regression(node, context)};
  return {};
}

}  // namespace plumb::cuda
