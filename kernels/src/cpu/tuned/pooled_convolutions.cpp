#include "cpu/tuned/pooled_convolutions.h"

#include "fused_ops.h"
#include "fusion.h"
#include "plumb/core/plan.h"

namespace plumb::cpu::tuned {
namespace {

/// Calls fold(node, the node that makes its first operand), where no state has changed between the two.
template <class Fold>
Graph fold_makers(Graph graph, const Fold& fold) {
  const Flow flow(graph);
  for (int place = 0; place < std::ssize(graph.nodes); ++place) {
    Node& node = graph.nodes[place];
    if (node.inputs.empty() || !node.inputs[0].present() || !node.epilogue.empty()) continue;
    const int operand = node.inputs[0].id;
    if (flow.maker[operand] > flow.last_write[place])
      fold(node, graph.nodes[flow.maker[operand]], /*is_sole_reader=*/flow.readers[operand].size() == 1);
  }
  return prune(std::move(graph));
}

/// Spreading a gradient to the winners leaves each channel's sum, which is a bias's gradient, as it was.
void sum_before_spreading(Node& node, const Node& maker, bool /*is_sole_reader*/) {
  const auto* spread = maker.op.as<ops::MaxPoolGrad>();
  if (node.op.is<ops::SumTo>() && spread != nullptr && maker.epilogue.empty() &&
      node.outputs[0].shape == Shape{1, spread->geometry.channels, 1, 1})
    node.inputs[0] = maker.inputs[0];
}

std::optional<Node> pooled_convolution(const Node& pool, const Node& maker) {
  const auto* pooling = pool.op.as<ops::MaxPool>();
  const auto* convolution = maker.op.as<ops::Conv2d>();
  if (pooling == nullptr || convolution == nullptr) return std::nullopt;
  const FixedEpilogue epilogue = *FixedEpilogue::of(maker);
  if (epilogue.operand_count() > 0) return std::nullopt;
  return Node{.op = ops::PooledConv2d{{*convolution, pooling->geometry}, epilogue.relu},
              .inputs = maker.inputs,
              .outputs = pool.outputs,
              .tf32 = maker.tf32,
              .origin = maker.origin};
}

std::optional<Node> pooled_gradient(const Node& node, const Node& maker) {
  const auto* convolution = node.op.as<ops::Conv2dGradWeight>();
  const auto* spread = maker.op.as<ops::MaxPoolGrad>();
  if (convolution == nullptr || spread == nullptr || !maker.epilogue.empty()) return std::nullopt;
  Node fused = node;
  fused.op = ops::PooledConv2dGradWeight{{*convolution, spread->geometry}};
  fused.inputs = {maker.inputs[0], node.inputs[1], maker.inputs[1]};
  return fused;
}

}  // namespace

Graph fold_pools(Graph graph, const Target& target) {
  const auto fold = [&](Node& node, const Node& maker, bool is_sole_reader) {
    if (!is_sole_reader) return;
    const std::optional<Node> fused =
        node.op.is<ops::MaxPool>() ? pooled_convolution(node, maker) : pooled_gradient(node, maker);
    if (fused && target.fuses(*fused)) node = *fused;
  };
  return fold_makers(fold_makers(std::move(graph), sum_before_spreading), fold);
}

}  // namespace plumb::cpu::tuned
