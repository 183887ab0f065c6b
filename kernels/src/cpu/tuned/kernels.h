#pragma once

#include <optional>
#include <vector>

#include "cpu/tuned/context.h"

// Each function gives the kernels of one family for a node, the likely fastest first, or none for another op.
// tuned_device.cpp and convolution.cpp say which operands may be bfloat16.

namespace plumb::cpu::tuned {

std::vector<Kernel> matmul_kernels(const Node& node, const Context& context);
std::vector<Kernel> attention_kernels(const Node& node, const Context& context);
std::vector<Kernel> rotary_kernels(const Node& node, const Context& context);
std::vector<Kernel> convolution_kernels(const Node& node, const Context& context);
std::vector<Kernel> pooled_convolution_kernels(const Node& node, const Context& context);
std::vector<Kernel> pooling_kernels(const Node& node, const Context& context);
std::vector<Kernel> batch_norm_kernels(const Node& node, const Context& context);
std::vector<Kernel> layer_norm_kernels(const Node& node, const Context& context);
std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context);
std::vector<Kernel> elementwise_kernels(const Node& node, const Context& context);
std::vector<Kernel> softmax_kernels(const Node& node, const Context& context);
std::vector<Kernel> loss_kernels(const Node& node, const Context& context);
std::vector<Kernel> update_kernels(const Node& node, const Context& context);

}  // namespace plumb::cpu::tuned
