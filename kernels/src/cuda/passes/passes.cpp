#include "cuda/passes/passes.h"

#include "cuda/recurrent_layer.h"
#include "fused_ops.h"
#include "plumb/core/flow.h"
#include "plumb/core/plan.h"
#include "rotaries.h"

namespace plumb::cuda {
namespace {

void store_winners_as_bytes(Graph& graph) {
  const Flow flow(graph);
  for (Node& node : graph.nodes) {
    const ops::Pooling* pool = node.op.as<ops::MaxPool>();
    if (pool == nullptr) pool = node.op.as<ops::ReluMaxPool>();
    if (pool == nullptr || pool->geometry.kernel.area() > std::numeric_limits<uint8_t>::max()) continue;
    const std::vector<int>& readers = flow.readers[node.outputs[1].id];
    const auto is_gradient = [&](int reader) {
      return reader != Flow::outside && graph.nodes[reader].op.is<ops::MaxPoolGrad>();
    };
    if (!std::ranges::all_of(readers, is_gradient)) continue;
    node.outputs[1].dtype = DType::uint8;
    for (const int reader : readers) graph.nodes[reader].inputs[1].dtype = DType::uint8;
  }
}

/// Where one gradient alone reads a reserve, it may have cuDNN lay that out, given the room.
void offer_reserves_to_cudnn(Graph& graph, const Context& context) {
  const Flow flow(graph);
  for (Node& node : graph.nodes) {
    const auto* op = node.op.as<ops::RecurrentGrad>();
    if (op == nullptr) continue;
    Value& reserve = node.inputs[ops::Recurrence::reserve];
    Node* forward = flow.sole_source(graph, reserve);
    if (forward == nullptr) continue;
    const RecurrentLayer layer(*op, node, context);
    const int64_t values = ceil_div(cudnn_reserve_bytes(layer, node), layer.tokens() * sizeof(float));
    reserve.shape = reserve.shape.with(2, std::max(reserve.shape[2], values));
    forward->outputs[ops::Recurrent::private_output].shape = reserve.shape;
    node.op = ops::RecurrentGrad{*op, /*owns_reserve=*/true};
  }
}

}  // namespace

bool fuses_on_gpu(const Node& node) {
  // The gradient that comes round a residual branch.
  if (node.op.is<ops::LayerNormGrad, ops::RmsNormGrad>())
    return FixedEpilogue::of(node) && node.epilogue.size() == 1 && node.epilogue[0].function == "add";
  return takes_epilogue(node);
}

Graph rewrite_for_gpu(Graph graph, const Target& target, const Context& context) {
  graph = fuse(fold_relus(move_roundings(fold_rotaries(std::move(graph)))), target);
  store_winners_as_bytes(graph);
  offer_reserves_to_cudnn(graph, context);
  return keep_cast_weights(group_scalars(std::move(graph)));
}

}  // namespace plumb::cuda
