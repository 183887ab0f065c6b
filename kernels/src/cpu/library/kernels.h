#pragma once

#include <optional>

#include "cpu/library/eigen/routines.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

// The parts of the library path. Each gives nothing for a node that is not its own.

namespace plumb::cpu::library {

struct Context {
  ThreadPool& pool;
  const EigenRoutines& eigen;
};

std::optional<Kernel> matmul_kernel(const Node& node, const Context& context);
std::optional<Kernel> attention_kernel(const Node& node, const Context& context);
std::optional<Kernel> depthwise_kernel(const Node& node, const Context& context);
std::optional<Kernel> convolution_kernel(const Node& node, const Context& context);
std::optional<Kernel> pooling_kernel(const Node& node, const Context& context);
std::optional<Kernel> elementwise_kernel(const Node& node, const Context& context);
std::optional<Kernel> normalization_kernel(const Node& node, const Context& context);
std::optional<Kernel> loss_kernel(const Node& node, const Context& context);
std::optional<Kernel> recurrent_kernel(const Node& node, const Context& context);
std::optional<Kernel> update_kernel(const Node& node, const Context& context);

}  // namespace plumb::cpu::library
