#pragma once

#include "plumb/core/op.h"

// Making a batch from a data set that is held on a device. The CPU has no kernels for these: data/ gathers
// on the host without a graph.

namespace plumb::ops {

/// (rows int64 [N], table int32 [samples] or [samples, width]) -> int64 [N] or [N, width]
struct BatchRows {
  static constexpr std::string_view name = "batch_rows";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) {
    return index == 0 ? InputRule::indices(in[1].shape[0], "sample") : InputRule::counter();
  }
};

/// (rows int64 [N], pixels uint8 [samples, values], optional crops int32 [N, 3], optional means and
/// deviations float32 [values]) -> float32 [N, sample...], whose values are (pixel / 255 - mean) / deviation.
///
/// An image's pixels, means and deviations are in the order in which the result stores it. A crop is the top
/// and left of a window of the image's size, black where it leaves the image, and whether to mirror it.
struct BatchImages {
  /// [channels, height, width]
  Shape image;
  /// The same, or the shape of its values in PyTorch's order with one or two axes.
  Shape sample;

  enum Input : uint8_t { rows, pixels, crops, means, deviations };

  bool channels_last() const { return sample.rank() == 3; }

  static constexpr std::string_view name = "batch_images";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in);
};

}  // namespace plumb::ops
