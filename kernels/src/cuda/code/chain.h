#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"
#include "fusion.h"
#include "plumb/core/ops/elementwise.h"

namespace plumb::cuda {

constexpr int chain_threads = 128;

/// An ops::Elementwise and its epilogue. The buffers may hold masks and integers too.
struct ChainArguments {
  /// Its walk must either move in packs, or stay on one value for a whole pack.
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
/// A thread takes four single values, a pack of four, or four such packs. These do not stride over the grid.
extern const Entry<ChainArguments> map_floats_singly, map_floats_in_fours, map_floats_in_sixteens;
/// For one step.
extern const Entry<ChainArguments> map_integers;

}  // namespace plumb::cuda
