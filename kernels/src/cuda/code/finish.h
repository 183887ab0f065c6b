#pragma once

#include "cuda/code/operands.h"

namespace plumb::cuda {

/// y = finish(x + bias), in place if need be, for what a library call could not do itself.
struct FinishArguments {
  Buffer x, y;
  int64_t count;
  /// Optional, and repeated every `columns` values.
  Buffer bias;
  int64_t columns;
  Finish finish;
};
extern const Entry<FinishArguments> finish_singly;
/// For a `count`, and with a bias for `columns`, that is a multiple of four. An item is then four values.
extern const Entry<FinishArguments> finish_in_fours;

}  // namespace plumb::cuda
