#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

/// y = finish(y + bias), for what a library call could not do itself. A pack divides `count`, and with a bias
/// `columns` too.
struct FinishArguments {
  Buffer y;
  int64_t count;
  /// Optional, and repeated every `columns` values.
  Buffer bias;
  Divisor columns;
  Finish finish;
};
extern const Packings<FinishArguments> finish_product;

}  // namespace plumb::cuda
