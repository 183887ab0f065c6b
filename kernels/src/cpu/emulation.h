#pragma once

#include "cpu/common/conversions.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

// Where a CPU kernel takes only float32, other types are emulated around it: it then rounds where a GPU
// rounds, and takes longer than float32 does.

namespace plumb::cpu {

/// For a path that has none of its own.
Conversions plain_conversions();

bool needs_emulation(const Node& node);

/// What a kernel takes as it is stored: that many leading inputs, and perhaps output 0 with its epilogue's
/// operands.
struct NarrowOperands {
  size_t inputs = 0;
  bool output = false;
};
/// The same node without TF32, and with no 16-bit operand but those. If they are not all bfloat16, it has
/// none.
Node in_float32(Node node, NarrowOperands kept = {});
/// From a kernel for `taken`, which in_float32() made of the node. It works on copies in the workspace: the
/// other 16-bit operands are widened, those of a TF32 product are rounded, and 16-bit results and written
/// state are rounded afterwards.
Kernel emulated(const Node& node, const Node& taken, const Kernel& kernel, ThreadPool& pool,
                const Conversions& conversions);

Kernel cast_kernel(const Node& node, ThreadPool& pool, const Conversions& conversions);

}  // namespace plumb::cpu
