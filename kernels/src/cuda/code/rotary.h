#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

/// An ops::Rotary. An item is one place in the first half of a row, and its partner in the second.
struct RotaryArguments {
  /// Its walk leads from a row of y to the start of its own.
  struct Input {
    Buffer buffer;
    Walk rows;
  };

  Input x, cos, sin;
  Buffer y;
  Divisor half;
  int64_t count;
  /// The op's sign() and sine_side() for each half.
  int signs[2], sine_sides[2];
};
extern const Packings<RotaryArguments> turn_pairs;

}  // namespace plumb::cuda
