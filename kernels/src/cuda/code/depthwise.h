#pragma once

#include "cuda/code/operands.h"

// Convolutions with one filter for each channel. A thread takes a pack of neighbouring channels.

namespace plumb::cuda {

constexpr int depthwise_threads = 256;

/// Along one axis, result p takes tap t from the source's place (p * step + first + t * tap_step) / spacing,
/// if that is whole. The input's gradient is the same walk with other numbers.
struct TapWalk {
  int results, sources, taps;
  int step, first, tap_step, spacing;
  /// 2^32 / spacing, rounded up.
  uint64_t inverse_spacing;
};

struct DepthwiseSizes {
  TapWalk down, across;
  int images, channels;
  /// The threads side by side in a strip of channels, which is a power of two.
  unsigned lanes, strips;
};

/// A block keeps its strip's filters in shared memory, as float32.
struct DepthwiseArguments {
  /// The neighbours in a row that a thread takes.
  static constexpr int pixels = 4;

  DepthwiseSizes sizes;
  Buffer source, weight, bias, result;
  Epilogue epilogue;
};
extern const Packings<DepthwiseArguments> convolve_channels;

/// A thread sums one tap over `part_rows` rows of dy.
struct DepthwiseGradArguments {
  DepthwiseSizes sizes;
  Buffer dy, x;
  int parts, part_rows;
  /// [parts, channels, taps]
  float* partials;
};
extern const Packings<DepthwiseGradArguments> correlate_channels;

}  // namespace plumb::cuda
