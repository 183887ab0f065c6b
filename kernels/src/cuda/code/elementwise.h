#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"
#include "plumb/core/ops/elementwise.h"

namespace plumb::cuda {

struct UnaryArguments {
  ops::Unary::Kind kind;
  Buffer x, y;
  int64_t count;
};
extern const Packings<UnaryArguments> map_unary;

/// Each walk must either move in packs or stay on one value for a whole pack.
struct BinaryArguments {
  ops::Binary::Kind kind;
  Buffer a, b, y;
  Walk a_walk, b_walk;
  int64_t count;
  Finish finish;
};
extern const Packings<BinaryArguments> map_binary;
/// The buffers hold int64.
extern const Entry<BinaryArguments> add_integers;

/// From int32 or int64, to int64 or float32.
struct ConvertArguments {
  Buffer x, y;
  int64_t count;
};
extern const Entry<ConvertArguments> convert_integers;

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
  Finish finish;
};
extern const Packings<DropoutArguments> drop_out;

}  // namespace plumb::cuda
