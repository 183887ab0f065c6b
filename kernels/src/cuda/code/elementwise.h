#pragma once

#include "cuda/code/operands.h"

namespace plumb::cuda {

struct NoiseArguments {
  Buffer y;
  const int64_t* key;
  int64_t count;
  bool normal;
};
extern const Entry<NoiseArguments> draw_noise;

struct DropoutArguments {
  Buffer x, y;
  const int64_t* key;
  int64_t count;
  uint32_t threshold;
  float scale;
  /// Whether a ReLU comes first.
  bool relu;
  Epilogue epilogue;
};
extern const Packings<DropoutArguments> drop_out;

}  // namespace plumb::cuda
