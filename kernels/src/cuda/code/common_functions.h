#pragma once

#include <span>
#include <string_view>

#include "cuda/code/operands.h"

// The chain's kernel is slowed by the registers that its rarest functions need. So the functions that
// models apply to their largest tensors each have a kernel too.

namespace plumb::cuda {

/// The operands lie as the result does. Each may have any floating type.
struct FunctionArguments {
  /// To a thread. It divides `count`.
  static constexpr int width = 8;

  Buffer a, b, y;
  int64_t count;
};

struct CommonFunction {
  std::string_view name;
  /// It does not stride over the grid.
  const Entry<FunctionArguments>* entry;
};
extern const std::span<const CommonFunction> common_functions;

}  // namespace plumb::cuda
