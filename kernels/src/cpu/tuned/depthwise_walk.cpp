#include "cpu/tuned/depthwise_walk.h"

#include <bit>
#include <numeric>

namespace plumb::cpu::tuned {
namespace {

/// The whole numbers i, of either sign, for which start + i * step is in [0, size).
Range steps_inside(int64_t start, int64_t step, int64_t size) {
  const auto first_at_least = [&](int64_t place) {
    return place > start ? ceil_div(place - start, step) : -((start - place) / step);
  };
  return {first_at_least(0), first_at_least(size)};
}

}  // namespace

/// The window along the height or the width.
struct DepthwiseWalk::Axis {
  Axis(const ConvGeometry& geometry, int64_t Size2::* axis, bool goes_back)
      : is_transposed(goes_back),
        x_size((goes_back ? geometry.output : geometry.input).*axis),
        kernel(geometry.kernel.*axis),
        stride(geometry.stride.*axis),
        padding(geometry.padding.*axis),
        dilation(geometry.dilation.*axis) {}

  /// The place in x that a tap joins to a place in y. It may be in the padding. Going back, a stride leaves
  /// some with none.
  std::optional<int64_t> source(int64_t y, int64_t tap) const {
    if (!is_transposed) return y * stride - padding + tap * dilation;
    const int64_t distance = y + padding - tap * dilation;
    return distance % stride == 0 ? std::optional(distance / stride) : std::nullopt;
  }

  /// Places of y that are y_step() apart have the same taps, and sources that are x_step() apart.
  int64_t y_step() const { return is_transposed ? stride : 1; }
  int64_t x_step() const { return is_transposed ? 1 : stride; }

  bool is_transposed;
  int64_t x_size, kernel, stride, padding, dilation;
};

DepthwiseWalk::DepthwiseWalk(const ConvGeometry& geometry, Direction direction)
    : x_map(direction == Direction::grad_input ? geometry.output : geometry.input),
      y_map(direction == Direction::grad_input ? geometry.input : geometry.output) {
  const Axis down(geometry, &Size2::h, direction == Direction::grad_input);
  const Axis across(geometry, &Size2::w, direction == Direction::grad_input);
  steps_.channels = geometry.channels;
  steps_.x_step = across.x_step() * geometry.channels;
  steps_.y_step = across.y_step() * geometry.channels;
  steps_.next_y = y_map.w * geometry.channels;
  steps_.x_share = std::min<int64_t>(down.x_step() * across.x_step(), 4);
  add_rows(down, across.kernel);
  for (int64_t phase = 0; phase < std::min(across.y_step(), y_map.w); ++phase) {
    const int64_t first_run = std::ssize(runs_);
    add_runs(across, phase);
    const int64_t columns = ceil_div(y_map.w - phase, across.y_step());
    for (int64_t column = 0; column < columns; column += strips_.back().pixels) {
      const auto most =
          static_cast<unsigned>(std::min<int64_t>(simd::PixelStrip::most_pixels, columns - column));
      strips_.push_back(
          {.x = column * steps_.x_step,
           .y = column * steps_.y_step + phase * geometry.channels,
           .column = column,
           .pixels = static_cast<int>(direction == Direction::grad_weight ? std::bit_floor(most) : most),
           .first_run = first_run,
           .end_run = std::ssize(runs_),
           .earlier_pixels = 0});
    }
  }
  // Strips of different phases share cache lines.
  std::ranges::sort(strips_, {}, &simd::PixelStrip::y);
  for (size_t i = 1; i < strips_.size(); ++i)
    strips_[i].earlier_pixels = strips_[i - 1].earlier_pixels + strips_[i - 1].pixels;
}

void DepthwiseWalk::add_rows(const Axis& down, int64_t kernel_width) {
  const int64_t x_line = x_map.w * steps_.channels;
  const int64_t tap_line = kernel_width * steps_.channels;
  // The taps that have a source are evenly spaced, and so are those sources. Going back, they go up.
  const int64_t tap_step = down.is_transposed ? down.stride / std::gcd(down.stride, down.dilation) : 1;
  const int64_t distance = down.is_transposed ? tap_step * down.dilation / down.stride : down.dilation;
  const int64_t x_step = down.is_transposed ? -distance : distance;
  steps_.tap_row = tap_step * tap_line;
  steps_.x_row = x_step * x_line;
  rows_.resize(y_map.h);
  for (int64_t y = 0; y < y_map.h; ++y) {
    int64_t tap = 0;
    while (tap < std::min(tap_step, down.kernel) && !down.source(y, tap)) ++tap;
    const std::optional<int64_t> x = tap < down.kernel ? down.source(y, tap) : std::nullopt;
    if (!x) continue;
    const int64_t from_edge = down.is_transposed ? down.x_size - 1 - *x : *x;
    const Range inside = steps_inside(from_edge, distance, down.x_size);
    const int64_t skipped = std::max<int64_t>(inside.begin, 0);
    const int64_t count = std::min(inside.end, ceil_div(down.kernel - tap, tap_step)) - skipped;
    if (count > 0)
      rows_[y] = {(*x + skipped * x_step) * x_line, (tap + skipped * tap_step) * tap_line, count};
  }
}

void DepthwiseWalk::add_runs(const Axis& across, int64_t phase) {
  const int64_t step = across.x_step();
  // Sorted so that taps which share columns of x are neighbours.
  std::vector<std::tuple<int64_t, int64_t, int64_t>> taps;
  for (int64_t tap = 0; tap < across.kernel; ++tap) {
    if (const auto x = across.source(phase, tap)) taps.emplace_back((*x % step + step) % step, *x, tap);
  }
  std::ranges::sort(taps);

  const int64_t most_taps = even_block(ceil_div(std::ssize(taps), step), simd::TapRun::most_taps);
  std::optional<int64_t> next;
  for (const auto& [remainder, x, tap] : taps) {
    if (x != next || runs_.back().count == most_taps) {
      const Range inside = steps_inside(x, step, across.x_size);
      runs_.push_back({.x = x * steps_.channels, .begin = inside.begin, .end = inside.end});
    }
    simd::TapRun& run = runs_.back();
    run.taps[run.count++] = tap * steps_.channels;
    next = x + step;
  }
}

DepthwiseWalk::Line DepthwiseWalk::line(int64_t index) const {
  Line line{steps_, rows_[index].x, rows_[index].taps};
  line.strips.strips = strips_.data();
  line.strips.strip_count = std::ssize(strips_);
  line.strips.runs = runs_.data();
  line.strips.rows = rows_[index].count;
  const int64_t last_row = std::max<int64_t>(0, (line.strips.rows - 1) * steps_.x_row);
  line.strips.next_x = last_row + x_map.w * steps_.channels;
  return line;
}

}  // namespace plumb::cpu::tuned
