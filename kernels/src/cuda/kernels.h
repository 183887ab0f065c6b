#pragma once

#include <vector>

#include "cuda/context.h"
#include "plumb/core/ops/convolution.h"

// Each function gives the kernels of one family for a node, the likely fastest first, or none for another op.
// Their names are distinct and the same from run to run, since a choice is remembered by name.

namespace plumb::cuda {

/// Those of whichever family the node belongs to.
std::vector<Kernel> kernels_for(const Node& node, const Context& context);

std::vector<Kernel> matmul_kernels(const Node& node, const Context& context);
std::vector<Kernel> attention_kernels(const Node& node, const Context& context);
/// An attention node with few heads and tokens, on which the reference is quick. Its inputs keep their
/// strides.
Node smaller_attention(Node node);
std::vector<Kernel> convolution_kernels(const Node& node, const Context& context);
/// For a convolution or a gradient of one, if it has one filter for each channel.
std::optional<Kernel> depthwise_kernel(const Node& node, const Context& context,
                                       const ConvGeometry& geometry);
/// For a convolution or its weight's gradient, if the images have few channels.
std::vector<Kernel> patch_kernels(const Node& node, const Context& context, const ConvGeometry& geometry);
std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context);
std::vector<Kernel> plain_recurrent_kernels(const Node& node, const Context& context);
/// A node of those with so few steps that the reference is quick. Each step is as it was.
Node with_few_steps(Node node);
std::vector<Kernel> ctc_kernels(const Node& node, const Context& context);
/// Elementwise, SumTo, dropouts and Noise.
std::vector<Kernel> elementwise_kernels(const Node& node, const Context& context);
std::vector<Kernel> rotary_kernels(const Node& node, const Context& context);
std::vector<Kernel> movement_kernels(const Node& node, const Context& context);
std::vector<Kernel> pooling_kernels(const Node& node, const Context& context);
std::vector<Kernel> resample_kernels(const Node& node, const Context& context);
std::vector<Kernel> normalization_kernels(const Node& node, const Context& context);
std::vector<Kernel> embedding_kernels(const Node& node, const Context& context);
std::vector<Kernel> indexing_kernels(const Node& node, const Context& context);
/// Softmaxes, rankings, and running and integer sums.
std::vector<Kernel> along_axis_kernels(const Node& node, const Context& context);
std::vector<Kernel> loss_kernels(const Node& node, const Context& context);
/// What works on all the weights at once: casts, the gradients' norm and the optimiser.
std::vector<Kernel> update_kernels(const Node& node, const Context& context);
/// Accumulate, DrawKey and BeginStep, alone or in a Group.
bool is_scalar_work(const Node& node);
std::vector<Kernel> scalar_kernels(const Node& node, const Context& context);
std::vector<Kernel> batching_kernels(const Node& node, const Context& context);

}  // namespace plumb::cuda
