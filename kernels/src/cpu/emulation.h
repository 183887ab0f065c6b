#pragma once

#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

// The CPU's kernels are all float32. Other precisions are emulated around them: they round where a GPU
// rounds, and take longer than float32 does.

namespace plumb::cpu {

bool needs_emulation(const Node& node);
/// The same node with no 16-bit operand, and without TF32.
Node in_float32(Node node);
/// From a kernel for in_float32(node). It works on copies in the workspace: 16-bit operands are widened,
/// those of a TF32 product are rounded, and 16-bit results and written state are rounded afterwards.
Kernel emulated(const Node& node, const Kernel& wide, ThreadPool& pool);

Kernel cast_kernel(const Node& node, ThreadPool& pool);

}  // namespace plumb::cpu
