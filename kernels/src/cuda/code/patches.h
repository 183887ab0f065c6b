#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"
#include "plumb/core/ops/window.h"

namespace plumb::cuda {

/// Writes what each window sees of channels-last images as a row, which is filled up with zeros to whole
/// packs. It needs 8 bytes of shared memory for each value of a row.
struct PatchArguments {
  static constexpr int width = 8;

  Buffer images, patches;
  Window window;
  int channels;
  /// The packs in a row, and the windows across and down an image.
  Divisor packs, across, down;
  /// Of all the packs.
  int64_t count;
};
/// Only the packings of a fixed type.
extern const Packings<PatchArguments> gather_patches;

}  // namespace plumb::cuda
