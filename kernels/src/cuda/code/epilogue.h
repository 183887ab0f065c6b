#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

namespace plumb::cuda {

/// y = epilogue(y + bias), for what a library call could not do itself. A pack divides `count`, and with a
/// bias `columns` too.
struct EpilogueArguments {
  Buffer y;
  int64_t count;
  /// Optional, and repeated every `columns` values.
  Buffer bias;
  Divisor columns;
  Epilogue epilogue;
};
extern const Packings<EpilogueArguments> apply_epilogue;

}  // namespace plumb::cuda
