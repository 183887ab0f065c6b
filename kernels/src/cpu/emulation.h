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

/// The operands that a kernel takes as they are stored, in float32 or bfloat16. Output 0 brings its
/// epilogue's operands with it.
struct NarrowOperands {
  /// For a kernel that has one type for them all: none, unless each that is present is bfloat16.
  NarrowOperands if_alike(const Node& node) const;

  std::vector<int> inputs{}, outputs{};
};
/// The same node without TF32, and with no 16-bit operand but those.
Node in_float32(Node node, const NarrowOperands& kept = {});
/// From a kernel for `taken`, which in_float32() made of the node. It works on copies in the workspace: the
/// other 16-bit operands are widened, those of a TF32 product are rounded, and 16-bit results and written
/// state are rounded afterwards.
Kernel emulated(const Node& node, const Node& taken, const Kernel& kernel, ThreadPool& pool,
                const Conversions& conversions);

Kernel cast_kernel(const Node& node, ThreadPool& pool, const Conversions& conversions);

}  // namespace plumb::cpu
