#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"
#include "fusion.h"
#include "plumb/core/ops/elementwise.h"

namespace plumb::cuda {

/// An ops::Elementwise and its epilogue. The buffers may hold masks and integers too.
struct ChainArguments {
  /// Its walk must either move in packs, or stay on one value for a whole pack. In a kernel of one type, only
  /// the latter may have another type, which must be floating.
  struct Input {
    Buffer buffer;
    Walk walk;
  };

  Input inputs[ops::Elementwise::most_inputs];
  ChainStep steps[ops::Elementwise::most_steps];
  int step_count;
  Buffer y;
  int64_t count;
};
extern const Packings<ChainArguments> map_floats;
/// For one step.
extern const Entry<ChainArguments> map_integers;

}  // namespace plumb::cuda
