#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "images/bitmap.h"

namespace plumb {
namespace {

/// Weights are whole numbers of this many bits, so that sums are exact in any order.
constexpr int weight_bits = 22;
constexpr int32_t half = 1 << (weight_bits - 1);

/// The weight of a pixel by its distance, in pixels of whichever size has the larger ones.
struct Curve {
  double reach;
  double (*height)(double distance);
};

double triangle(double x) { return 1 - x; }
/// Keys's, with a = -0.5.
double cubic(double x) { return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5; }
double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }
double lanczos(double x) { return sinc(x) * sinc(x / 3); }

/// In the order of Resizing::Filter.
constexpr std::array<Curve, 3> curves{{{1, triangle}, {2, cubic}, {3, lanczos}}};

/// `source` pixels become `scaled`, of which only the `kept` in the middle are made.
struct Axis {
  int64_t source, scaled, kept;

  /// A half goes to the even side, as in torchvision's center_crop.
  int64_t first_kept() const { return std::llrint(static_cast<double>(scaled - kept) / 2); }
  double scale() const { return static_cast<double>(source) / static_cast<double>(scaled); }
  bool changes() const { return source != scaled || scaled != kept; }
};

/// The source pixels that make one pixel, along one axis.
struct Window {
  int64_t first;
  std::vector<int32_t> weights;
};

std::vector<Window> nearest_windows(const Axis& axis) {
  std::vector<Window> all;
  // Pillow adds up its steps, and their rounding decides a centre that lies between two pixels.
  double centre = axis.scale() / 2;
  for (int64_t index = 0; std::ssize(all) < axis.kept; ++index, centre += axis.scale()) {
    if (index >= axis.first_kept())
      all.push_back({std::min(static_cast<int64_t>(centre), axis.source - 1), {1 << weight_bits}});
  }
  return all;
}

std::vector<Window> windows(const Axis& axis, Resizing::Filter filter) {
  if (filter == Resizing::Filter::nearest || axis.source == axis.scaled) return nearest_windows(axis);
  const Curve& curve = curves[static_cast<size_t>(filter)];
  const double unit = std::max(axis.scale(), 1.0);
  std::vector<Window> all(axis.kept);
  std::vector<double> heights;
  for (int64_t index = 0; index < axis.kept; ++index) {
    const double centre = (static_cast<double>(axis.first_kept() + index) + 0.5) * axis.scale();
    const int64_t first = std::max<int64_t>(0, std::llround(centre - curve.reach * unit));
    const int64_t end = std::min<int64_t>(axis.source, std::llround(centre + curve.reach * unit));
    heights.clear();
    for (int64_t source = first; source < end; ++source) {
      const double distance = std::abs(static_cast<double>(source) + 0.5 - centre) / unit;
      heights.push_back(distance < curve.reach ? curve.height(distance) : 0);
    }
    const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
    all[index].first = first;
    for (const double height : heights)
      all[index].weights.push_back(std::lround(height / total * (1 << weight_bits)));
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return std::clamp((sum + half) >> weight_bits, 0, 255); }

/// Of the rows from `top` to before `bottom`.
template <int channels>
Bitmap with_columns(const Bitmap& image, const std::vector<Window>& columns, int64_t top, int64_t bottom) {
  const int64_t width = std::ssize(columns);
  Bitmap result{width, bottom - top, channels, std::vector<uint8_t>(width * (bottom - top) * channels)};
  uint8_t* out = result.pixels.data();
  for (int64_t y = top; y < bottom; ++y) {
    for (const Window& window : columns) {
      const uint8_t* source = &image.pixels[(y * image.width + window.first) * channels];
      std::array<int32_t, channels> sums{};
      for (const int32_t weight : window.weights) {
        for (int32_t& sum : sums) sum += weight * *source++;
      }
      out = std::ranges::transform(sums, out, to_byte).out;
    }
  }
  return result;
}

Bitmap with_rows(const Bitmap& image, const std::vector<Window>& rows) {
  const int64_t row_values = image.width * image.channels;
  Bitmap result{image.width, std::ssize(rows), image.channels,
                std::vector<uint8_t>(rows.size() * row_values)};
  std::vector<int32_t> sums;
  uint8_t* out = result.pixels.data();
  for (const Window& window : rows) {
    sums.assign(row_values, 0);
    const uint8_t* source = &image.pixels[window.first * row_values];
    for (const int32_t weight : window.weights) {
      for (int32_t& sum : sums) sum += weight * *source++;
    }
    out = std::ranges::transform(sums, out, to_byte).out;
  }
  return result;
}

/// The smallest size with the image's proportions that covers the input over `crop`, rounded down as by timm
/// and torchvision.
void scale_to_cover(Axis& across, Axis& down, double crop) {
  for (Axis* axis : {&across, &down})
    axis->scaled = static_cast<int64_t>(static_cast<double>(axis->kept) / crop);
  if (across.source * down.scaled > down.source * across.scaled) {
    across.scaled = down.scaled * across.source / down.source;
  } else {
    down.scaled = across.scaled * down.source / across.source;
  }
}

}  // namespace

Bitmap resized(Bitmap image, int64_t width, int64_t height, const Resizing& how) {
  Axis across{image.width, width, width}, down{image.height, height, height};
  if (how.crop) scale_to_cover(across, down, *how.crop);
  std::vector<Window> rows = windows(down, how.filter);
  if (across.changes()) {
    const int64_t top = rows.front().first, bottom = rows.back().first + std::ssize(rows.back().weights);
    image = (image.channels == 1 ? with_columns<1> : with_columns<3>)(image, windows(across, how.filter), top,
                                                                      bottom);
    for (Window& row : rows) row.first -= top;
  }
  return down.changes() ? with_rows(image, rows) : std::move(image);
}

}  // namespace plumb
