#include "cuda/code/embedding.h"

#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "plumb/core/ops/embedding.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

Kernel look_up(const Node& node, const Context& context) {
  const int64_t vocabulary = node.inputs[1].shape[0];
  const Divisor features(node.inputs[1].shape[1]);
  const int64_t count = node.outputs[0].shape.count();
  return {"look up", 0,
          [=](const Operands& at) {
            context.launch_over(
                look_up_rows, untyped_packing(features.value()), count,
                {at.in<int64_t>(0), input_of(node, at, 1), output_of(node, at), vocabulary, features, count});
          },
          node.inputs[0].bytes() + count * size_of(node.inputs[1].dtype) + node.outputs[0].bytes()};
}

Kernel table_gradient(const Node& node, const Context& context) {
  using Arguments = EmbeddingGradArguments;
  const int64_t ids = node.inputs[0].shape.count();
  const int64_t vocabulary = node.outputs[0].shape[0];
  const int64_t features = node.outputs[0].shape[1];
  const Packing packing = untyped_packing(features);
  const int64_t strips = ceil_div(features / packing.width, Arguments::strip_packs);
  const int64_t chunks = ceil_div(ids, Arguments::chunk_ids);
  const int64_t padded_chunks = round_up(chunks, Arguments::word_leaders);
  const auto leader_bytes = static_cast<size_t>(vocabulary * padded_chunks);
  Workspace workspace;
  const Scratch leaders = workspace.add(leader_bytes);
  const Scratch partials = workspace.add(sizeof(float) * ids * features);

  return {"sum by chunks", workspace.bytes(),
          [=](const Operands& at) {
            const Arguments arguments{.ids = at.in<int64_t>(0),
                                      .dy = input_of(node, at, 1),
                                      .dweight = output_of(node, at),
                                      .id_count = ids,
                                      .vocabulary = vocabulary,
                                      .features = Divisor(features),
                                      .strips = static_cast<unsigned>(strips),
                                      .partials = partials.at<float>(at),
                                      .leaders = leaders.at<uint8_t>(at),
                                      .padded_chunks = padded_chunks};
            context.clear(arguments.leaders, leader_bytes);
            context.launch(sum_within_chunks.of(packing), chunks * strips, arguments);
            context.launch_over(sum_across_chunks, packing, vocabulary * features, arguments);
          },
          operand_bytes(node) + 2 * workspace.bytes()};
}

}  // namespace

std::vector<Kernel> embedding_kernels(const Node& node, const Context& context) {
  if (node.op.is<ops::Embedding>()) return {look_up(node, context)};
  if (node.op.is<ops::EmbeddingGrad>()) return {table_gradient(node, context)};
  return {};
}

}  // namespace plumb::cuda
