#pragma once

#include "cuda/engines.h"
#include "plumb/core/graph.h"

namespace plumb::cuda {

/// One to `most` plans for a convolution or one of its gradients, without its bias and epilogue. Throws
/// InputError for a tensor too large for cuDNN, and Error if cuDNN refuses the node or has no engine for it.
std::vector<EnginePlan> plan_convolution(const Node& node, const PlannedGpu& gpu, size_t most);

/// Up to `most` plans for a convolution with its bias and then a ReLU, which may or may not keep a NaN.
/// None if cuDNN refuses it.
std::vector<EnginePlan> plan_convolution_with_relu(const Node& node, const PlannedGpu& gpu, size_t most);

/// The addresses, in the order of the node's operands, as cudnnBackendExecute takes them with such a plan.
Descriptor convolution_addresses(void* first, void* second, void* result, void* workspace,
                                 void* bias = nullptr);

}  // namespace plumb::cuda
