#pragma once

#include "plumb/core/op.h"
#include "plumb/core/ops/resample_axis.h"

namespace plumb::ops {

/// Between images x [N, C, h.input, w.input] and y [N, C, h.output, w.output].
struct Resampling {
  ResampleAxis h, w;

  std::string attributes() const;
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  InputRule input(int index, const Types& in) const;
  bool runs_along(int input, int axis, const Types& in) const;
};

/// (x) -> y, in which each pixel is a weighted sum of its sources. It interpolates, and takes those averages
/// whose windows differ in size.
struct Resample : Resampling {
  static constexpr std::string_view name = "resample";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  Rounding rounding() const { return h.averages() ? Rounding::promote : Rounding::widen; }
};

/// (dy) -> dx
struct ResampleGrad : Resampling {
  static constexpr std::string_view name = "resample_grad";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
};

/// (x) -> (y, winner). `winner` is the int32 place row * w.input + column of the first largest of a pixel's
/// sources, or of the last NaN.
struct AdaptiveMaxPool : Resampling {
  static constexpr std::string_view name = "adaptive_max_pool";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
};

/// (dy, winner) -> dx
struct AdaptiveMaxPoolGrad : Resampling {
  static constexpr std::string_view name = "adaptive_max_pool_grad";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
};

}  // namespace plumb::ops
