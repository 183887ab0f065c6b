#pragma once

#include "begin_step.h"
#include "cuda/code/operands.h"

namespace plumb::cuda {

/// Pieces of work on a few values each, none of which touches what another writes. It takes one block.
struct ScalarArguments {
  static constexpr int capacity = 96;

  struct Task {
    /// The first two are ops::Accumulate, and the last is ops::DrawKey.
    enum Kind : uint8_t { count, total, draw_key };
    Kind kind;
    void* state;
    /// A total's optional term, or a key.
    void* operand;
    double factor;
  };

  Task tasks[capacity];
  int size;
  /// Left out if its `steps` is null.
  StepScalars begin_step;
};
static_assert(sizeof(ScalarArguments) <= 4096, "the limit on a kernel's arguments");
extern const Entry<ScalarArguments> update_scalars;

}  // namespace plumb::cuda
