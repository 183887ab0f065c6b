#pragma once

#include <cstdint>
#include <string>

namespace plumb {

/// A height and a width; one number gives both.
struct Size2 {
  constexpr Size2(int64_t both = 0) : h(both), w(both) {}  // NOLINT(google-explicit-constructor)
  constexpr Size2(int64_t height, int64_t width) : h(height), w(width) {}

  constexpr int64_t area() const { return h * w; }
  std::string text() const;
  bool operator==(const Size2&) const = default;

  int64_t h, w;
};

/// A window sliding over an image. Tap (r, s) of output (y, x) is at y * stride.h - padding.h + r *
/// dilation.h.
struct Window {
  /// Far past any real window, and small enough that no product of two sizes overflows.
  static constexpr int64_t largest_size = 1 << 15;

  /// Works out `output`. Throws InputError for a size out of range, or a window larger than the padded image.
  /// With `ceil_mode` the last window may reach past that, if it starts before the image ends.
  static Window over(Size2 input, Size2 kernel, Size2 stride, Size2 padding, Size2 dilation = 1,
                     bool ceil_mode = false);
  std::string text() const;

  Size2 input, output, kernel, stride, padding, dilation;
};

}  // namespace plumb
