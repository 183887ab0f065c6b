#include <algorithm>
#include <cmath>
#include <numeric>

#include "images/bitmap.h"

namespace plumb {
namespace {

/// Weights are whole numbers of this many bits, so that sums are exact in any order.
constexpr int weight_bits = 22;
constexpr int32_t half = 1 << (weight_bits - 1);

/// The source pixels that make one pixel, along one axis.
struct Window {
  int64_t first;
  std::vector<int32_t> weights;
};

/// A triangle, as wide as two pixels of whichever size has the larger ones.
std::vector<Window> windows(int64_t from, int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  std::vector<Window> all(to);
  std::vector<double> heights;
  for (int64_t index = 0; index < to; ++index) {
    const double centre = (static_cast<double>(index) + 0.5) * scale;
    const int64_t first = std::max<int64_t>(0, std::llround(centre - reach));
    const int64_t end = std::min<int64_t>(from, std::llround(centre + reach));
    heights.clear();
    for (int64_t source = first; source < end; ++source)
      heights.push_back(std::max(0.0, 1 - std::abs(static_cast<double>(source) + 0.5 - centre) / reach));
    const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
    all[index].first = first;
    for (const double height : heights)
      all[index].weights.push_back(std::lround(height / total * (1 << weight_bits)));
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return std::min((sum + half) >> weight_bits, 255); }

template <int channels>
Bitmap with_width(const Bitmap& image, int64_t width) {
  Bitmap result{width, image.height, channels, std::vector<uint8_t>(width * image.height * channels)};
  const std::vector<Window> columns = windows(image.width, width);
  uint8_t* out = result.pixels.data();
  for (int64_t y = 0; y < image.height; ++y) {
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

Bitmap with_height(const Bitmap& image, int64_t height) {
  const int64_t row_values = image.width * image.channels;
  Bitmap result{image.width, height, image.channels, std::vector<uint8_t>(height * row_values)};
  std::vector<int32_t> sums;
  uint8_t* out = result.pixels.data();
  for (const Window& window : windows(image.height, height)) {
    sums.assign(row_values, 0);
    const uint8_t* source = &image.pixels[window.first * row_values];
    for (const int32_t weight : window.weights) {
      for (int32_t& sum : sums) sum += weight * *source++;
    }
    out = std::ranges::transform(sums, out, to_byte).out;
  }
  return result;
}

}  // namespace

Bitmap resized(Bitmap image, int64_t width, int64_t height) {
  if (image.width != width)
    image = image.channels == 1 ? with_width<1>(image, width) : with_width<3>(image, width);
  if (image.height != height) image = with_height(image, height);
  return image;
}

}  // namespace plumb
