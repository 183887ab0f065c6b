#pragma once

#include <cstdint>
#include <vector>

#include "plumb/core/tensor.h"

namespace plumb {

/// What a model takes and predicts, for one sample.
struct SampleFormat {
  Shape input{};
  /// If positive, the input is int64 token ids below this. Otherwise it is float32.
  int64_t vocabulary = 0;
  /// If positive, the target is an int64 class below this. Otherwise it is float32 of shape `target`.
  int64_t classes = 0;
  Shape target{};

  TensorType input_type(int64_t rows) const;
  TensorType target_type(int64_t rows) const;
};

struct Batch {
  Tensor input{};
  Tensor target{};
  /// int64 [rows], for texts only: how many of each row's tokens come before the padding.
  Tensor lengths{};

  int64_t rows() const { return input.shape()[0]; }
};

/// (pixel / 255 - mean) / std. Each list is empty, or has one value for all channels, or one for each.
struct Normalization {
  std::vector<double> mean{};
  std::vector<double> std{};

  bool empty() const { return mean.empty() && std.empty(); }
};

/// Random changes to training images, drawn from the seed, the epoch and the position in the epoch.
struct Augmentation {
  /// Pads each side with this many black pixels, then crops back to size, as torchvision's RandomCrop does.
  int64_t crop_padding = 0;
  /// Mirrors half of the images left to right.
  bool flip = false;

  bool empty() const { return crop_padding == 0 && !flip; }
};

}  // namespace plumb
