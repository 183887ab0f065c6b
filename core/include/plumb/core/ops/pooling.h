#pragma once

#include <optional>

#include "plumb/core/op.h"
#include "plumb/core/ops/window.h"

namespace plumb {

struct PoolOptions {
  Size2 kernel;
  /// The kernel's size when left out.
  std::optional<Size2> stride{};
  Size2 padding = 0;
  /// Whether a last window may reach past the padded image, so long as it starts before the image ends.
  bool ceil_mode = false;
  /// Whether an average counts the padding, as zeros.
  bool count_include_pad = true;
};

struct PoolGeometry : Window {
  /// Throws InputError when the shape and options do not fit together.
  static PoolGeometry of(const Shape& x, const PoolOptions& options);

  Shape x_shape() const { return {batch, channels, input.h, input.w}; }
  Shape y_shape() const { return {batch, channels, output.h, output.w}; }

  int64_t batch, channels;
};

namespace ops {

struct Pooling {
  PoolGeometry geometry;

  std::string attributes() const { return geometry.text(); }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& /*in*/) {
    return {index == 0 ? InputRule::activation : InputRule::as_stored};
  }
  bool runs_along(int /*input*/, int axis, const Types& /*in*/) const {
    return axis > 1 && (axis == 2 ? geometry.kernel.h : geometry.kernel.w) > 1;
  }
};

/// (x) -> (y, winner). `winner` is the int32 tap r * kernel.w + s of the first largest value, or of the last
/// NaN. Padding never wins.
struct MaxPool : Pooling {
  static constexpr std::string_view name = "max_pool";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
};

/// (dy, winner) -> dx
struct MaxPoolGrad : Pooling {
  static constexpr std::string_view name = "max_pool_grad";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
};

/// (x) -> y. Padding counts as zeros.
struct AvgPool : Pooling {
  static constexpr std::string_view name = "avg_pool";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
};

/// (dy) -> dx
struct AvgPoolGrad : Pooling {
  static constexpr std::string_view name = "avg_pool_grad";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
};

}  // namespace ops
}  // namespace plumb
