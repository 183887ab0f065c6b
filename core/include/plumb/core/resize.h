#pragma once

#include <optional>

#include "plumb/core/ops/window.h"
#include "plumb/core/tensor.h"

// These give images [N, C, H, W] another height and width.

namespace plumb {

Tensor adaptive_avg_pool2d(const TensorArg& x, Size2 output_size);
/// The first of equal values gets the gradient.
Tensor adaptive_max_pool2d(const TensorArg& x, Size2 output_size);

/// Factors for the height and the width; one number gives both.
struct Scale2 {
  constexpr Scale2(double both) : h(both), w(both) {}  // NOLINT(google-explicit-constructor)
  constexpr Scale2(double height, double width) : h(height), w(width) {}

  double h, w;
};

enum class Interpolation : uint8_t { nearest, bilinear };

struct InterpolateOptions {
  /// Give one of these two. A size is the input's times the factor, rounded down.
  std::optional<Size2> size{};
  std::optional<Scale2> scale_factor{};
  Interpolation mode = Interpolation::nearest;
  /// Only for `bilinear`.
  bool align_corners = false;
};
Tensor interpolate(const TensorArg& x, const InterpolateOptions& options);

}  // namespace plumb
