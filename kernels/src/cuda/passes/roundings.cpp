#include <algorithm>

#include "cuda/passes/passes.h"
#include "plumb/core/flow.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/plan.h"

namespace plumb::cuda {
namespace {

/// A dropout's result that is only added to float32 is not rounded first, so the sum can be its epilogue.
void widen_dropouts_into_sums(Graph& graph) {
  const Flow flow(graph);
  for (Node& node : graph.nodes) {
    if (!is_binary(node, "add") || node.outputs[0].dtype != DType::float32) continue;
    for (Value& term : node.inputs) {
      Node* dropout = flow.sole_source(graph, term);
      if (dropout != nullptr && dropout->op.is<ops::Dropout>())
        term.dtype = dropout->outputs[0].dtype = DType::float32;
    }
  }
}

/// A layer's float32 gradient that is read only by its cast and by the sum for its bias is made in 16 bits.
/// PyTorch's autocast sums the rounded values too.
void round_gradients_as_they_are_made(Graph& graph) {
  const Flow flow(graph);
  std::vector<std::optional<Value>> replacements(graph.value_count);
  for (Node& cast : graph.nodes) {
    if (!cast.op.is<ops::Cast>() || !cast.origin.is_gradient) continue;
    for (size_t index = 0; index < cast.inputs.size(); ++index) {
      const Value& wide = cast.inputs[index];
      const Value& rounded = cast.outputs[index];
      if (flow.maker[wide.id] == Flow::outside || !is_half(rounded.dtype)) continue;
      const auto is_of_the_layer = [&](int place) {
        if (place == Flow::outside) return false;
        const Node& reader = graph.nodes[place];
        return &reader == &cast || (reader.op.is<ops::SumTo>() && reader.outputs[0].shape.rank() == 1 &&
                                    reader.origin.is_gradient && reader.origin.module == cast.origin.module);
      };
      if (!std::ranges::all_of(flow.readers[wide.id], is_of_the_layer)) continue;
      std::vector<Node*> makers{&graph.nodes[flow.maker[wide.id]]};
      while (makers.back() != nullptr && makers.back()->op.is<ops::Reshape>())
        makers.push_back(flow.sole_source(graph, makers.back()->inputs[0]));
      if (makers.back() == nullptr || !makers.back()->op.is<ops::Dropout, ops::Elementwise>()) continue;
      for (Node* maker : makers) {
        Value& result = maker->outputs[0];
        result.dtype = rounded.dtype;
        replacements[result.id] = result;
      }
      replacements[rounded.id] = replacements[wide.id];
    }
  }
  for (Node& node : graph.nodes) {
    for (Value& input : node.inputs) {
      if (input.present() && replacements[input.id]) input = *replacements[input.id];
    }
  }
}

}  // namespace

Graph move_roundings(Graph graph) {
  widen_dropouts_into_sums(graph);
  round_gradients_as_they_are_made(graph);
  return prune(std::move(graph));
}

}  // namespace plumb::cuda
