#pragma once

#include <optional>

#include "cuda/operation_graph.h"

namespace plumb::cuda {

struct AttentionPlan {
  EnginePlan engine;
  OperationGraph::Places places;
};

/// A node of ops::Attention or its gradient as cuDNN's fused attention. There is none unless the node has 16
/// bits and contiguous rows, and no mask, bias, cache or dropout.
std::optional<OperationGraph> attention_graph(const Node& node);

/// Null unless cuDNN has a deterministic engine for it. It compiles one, which takes a second or two.
std::shared_ptr<const AttentionPlan> plan_attention(const Node& node, const PlannedGpu& gpu);

}  // namespace plumb::cuda
