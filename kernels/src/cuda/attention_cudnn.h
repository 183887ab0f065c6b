#pragma once

#include <optional>

#include "cuda/operation_graph.h"

namespace plumb::cuda {

struct AttentionPlan {
  EnginePlan engine;
  OperationGraph::Places places;
};

/// cuDNN's fused attention for a node of ops::Attention or its gradient, if it has a deterministic engine. It
/// is asked only for 16-bit nodes whose rows are contiguous, with no mask, bias, cache or dropout.
std::optional<AttentionPlan> plan_attention(const Node& node, const PlannedGpu& gpu);

}  // namespace plumb::cuda
