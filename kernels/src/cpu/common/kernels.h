#pragma once

#include <optional>

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

// The parts of common_kernel(). Each gives nothing for a node that is not its own.

namespace plumb::cpu::common {

std::optional<Kernel> movement_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> reduction_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> embedding_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> indexing_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> ranking_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> softmax_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> line_sum_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> group_norm_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> resample_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> ctc_kernel(const Node& node, ThreadPool& pool);
std::optional<Kernel> counter_kernel(const Node& node, ThreadPool& pool);

}  // namespace plumb::cpu::common
