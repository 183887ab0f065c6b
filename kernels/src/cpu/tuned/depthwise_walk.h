#pragma once

#include <vector>

#include "cpu/tuned/convolution.h"

namespace plumb::cpu::tuned {

/// Which pixels and taps meet in one image of a depthwise convolution. Working that out once leaves the inner
/// loops with no strides, dilation or padding.
///
/// `y` is the map that is walked, and `x` the other. For the input's gradient they are dx and dy.
class DepthwiseWalk {
 public:
  DepthwiseWalk(const ConvGeometry& geometry, Direction direction);

  /// A line of y, and the offsets of the first rows of x and of the taps that it meets.
  struct Line {
    simd::DepthwiseLine strips;
    int64_t x, taps;
  };
  Line line(int64_t index) const;

  const Size2 x_map, y_map;

 private:
  struct Axis;
  struct Rows {
    int64_t x = 0, taps = 0, count = 0;
  };

  void add_rows(const Axis& down, int64_t kernel_width);
  /// For the strips that start at pixel `phase`, or some y_step() on from it.
  void add_runs(const Axis& across, int64_t phase);

  simd::DepthwiseLine steps_{};
  std::vector<Rows> rows_;
  std::vector<simd::PixelStrip> strips_;
  std::vector<simd::TapRun> runs_;
};

}  // namespace plumb::cpu::tuned
