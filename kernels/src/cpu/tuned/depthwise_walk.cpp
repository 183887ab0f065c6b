#include "cpu/tuned/depthwise_walk.h"

#include <bit>
#include <numeric>

namespace plumb::cpu::tuned {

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
  bool is_inside(int64_t x) const { return x >= 0 && x < x_size; }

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
  steps_.x_pieces = std::min<int64_t>(down.x_step() * across.x_step(), 4);
  add_rows(down, across.kernel);
  std::vector<std::pair<int64_t, int>> strips;
  for (int64_t phase = 0; phase < across.y_step(); ++phase) {
    for (int64_t first = phase; first < y_map.w;) {
      auto pixels = static_cast<unsigned>(
          std::min<int64_t>(simd::PixelStrip::most_pixels, ceil_div(y_map.w - first, across.y_step())));
      if (direction == Direction::grad_weight) pixels = std::bit_floor(pixels);
      strips.emplace_back(first, pixels);
      first += pixels * across.y_step();
    }
  }
  // Strips of different phases share cache lines.
  std::ranges::sort(strips);
  for (const auto& [first, pixels] : strips) add_strip(across, first, pixels);
}

void DepthwiseWalk::add_rows(const Axis& down, int64_t kernel_width) {
  const int64_t x_line = x_map.w * steps_.channels;
  const int64_t tap_line = kernel_width * steps_.channels;
  const int64_t tap_step = down.is_transposed ? down.stride / std::gcd(down.stride, down.dilation) : 1;
  steps_.tap_row = tap_step * tap_line;
  steps_.x_row = (down.is_transposed ? -tap_step * down.dilation / down.stride : down.dilation) * x_line;
  rows_.resize(y_map.h);
  for (int64_t y = 0; y < y_map.h; ++y) {
    for (int64_t tap = 0; tap < down.kernel; ++tap) {
      const std::optional<int64_t> x = down.source(y, tap);
      if (x && down.is_inside(*x) && rows_[y].count++ == 0) rows_[y] = {*x * x_line, tap * tap_line, 1};
    }
  }
}

void DepthwiseWalk::add_strip(const Axis& across, int64_t first, int pixels) {
  const int64_t step = across.x_step();
  const int64_t origin = first / across.y_step() * step;
  // Sorted so that taps which share columns of x are neighbours.
  std::vector<std::tuple<int64_t, int64_t, int64_t>> taps;
  for (int64_t tap = 0; tap < across.kernel; ++tap) {
    if (const auto x = across.source(first, tap)) taps.emplace_back((*x % step + step) % step, *x, tap);
  }
  std::ranges::sort(taps);

  std::vector<simd::TapRun> runs;
  const int64_t most_taps = even_block(ceil_div(std::ssize(taps), step), simd::TapRun::most_taps);
  int64_t start = 0;
  for (const auto& [phase, x, tap] : taps) {
    if (runs.empty() || runs.back().count == most_taps || x != start + runs.back().count * step) {
      start = x;
      runs.push_back({.x = (x - origin) * steps_.channels});
    }
    simd::TapRun& run = runs.back();
    for (int pixel = 0; pixel < pixels; ++pixel)
      run.inside |= (across.is_inside(x + pixel * step) ? 1U : 0U) << (run.count + pixel);
    run.taps[run.count++] = tap * steps_.channels;
  }
  std::erase_if(runs, [](const simd::TapRun& run) { return run.inside == 0; });

  const int64_t first_run = std::ssize(runs_);
  runs_.insert(runs_.end(), runs.begin(), runs.end());
  strips_.push_back({.x = origin * steps_.channels,
                     .y = first * steps_.channels,
                     .pixels = pixels,
                     .first_run = first_run,
                     .end_run = std::ssize(runs_),
                     .x_ahead = walked_ * steps_.x_pieces * steps_.channels,
                     .y_ahead = (y_map.w + walked_) * steps_.channels});
  walked_ += pixels;
}

DepthwiseWalk::Line DepthwiseWalk::line(int64_t index) const {
  Line line{steps_, rows_[index].x, rows_[index].taps};
  line.strips.strips = strips_.data();
  line.strips.strip_count = std::ssize(strips_);
  line.strips.runs = runs_.data();
  line.strips.rows = rows_[index].count;
  const int64_t last_row = std::max<int64_t>(0, (line.strips.rows - 1) * steps_.x_row);
  line.strips.x_ahead = last_row + x_map.w * steps_.channels;
  return line;
}

}  // namespace plumb::cpu::tuned
