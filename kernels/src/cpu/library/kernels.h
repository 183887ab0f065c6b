#pragma once

#include <optional>

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

// The parts of the library path. Each gives nothing for a node that is not its own.

namespace plumb::cpu::library {

std::optional<Kernel> matmul_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> attention_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> convolution_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> pooling_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> elementwise_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> normalization_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> loss_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> recurrent_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> update_kernel(const Node& node, ThreadPool& pool);

}  // namespace plumb::cpu::library
