#pragma once

#include "cpu/common/conversions.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

// Most of the CPU's kernels take only float32. Other types are emulated around them: they round where a GPU
// rounds, and take longer than float32 does.

namespace plumb::cpu {

/// For a path that has none of its own.
Conversions plain_conversions();

bool needs_emulation(const Node& node);
/// The same node with no 16-bit operand, and without TF32.
Node in_float32(Node node);
/// From a kernel for in_float32(node). It works on copies in the workspace: 16-bit operands are widened,
/// those of a TF32 product are rounded, and 16-bit results and written state are rounded afterwards.
Kernel emulated(const Node& node, const Kernel& wide, ThreadPool& pool, const Conversions& conversions);

Kernel cast_kernel(const Node& node, ThreadPool& pool, const Conversions& conversions);

}  // namespace plumb::cpu
