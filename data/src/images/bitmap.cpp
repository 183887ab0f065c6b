#include "images/bitmap.h"

#include <algorithm>
#include <fmt/core.h>

#include "plumb/core/error.h"

namespace plumb {
namespace {

/// The weights of ITU-R 601, in units of 2^-16.
void make_grey(Bitmap& image) {
  const int64_t area = image.width * image.height;
  uint8_t* const pixels = image.pixels.data();
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    const uint8_t* rgb = pixels + 3 * pixel;
    pixels[pixel] = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + (1 << 15)) >> 16;
  }
  image.pixels.resize(area);
  image.channels = 1;
}

Bitmap upright(Bitmap stored) {
  const int orientation = stored.orientation;
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Bitmap turned{transposed ? stored.height : stored.width, transposed ? stored.width : stored.height,
                stored.channels, std::vector<uint8_t>(stored.pixels.size())};
  uint8_t* out = turned.pixels.data();
  for (int64_t y = 0; y < turned.height; ++y) {
    for (int64_t x = 0; x < turned.width; ++x) {
      int64_t column = transposed ? y : x, row = transposed ? x : y;
      if (from_right) column = stored.width - 1 - column;
      if (from_bottom) row = stored.height - 1 - row;
      out =
          std::copy_n(&stored.pixels[(row * stored.width + column) * stored.channels], stored.channels, out);
    }
  }
  return turned;
}

/// By its contents, since files are often saved under the wrong extension.
Bitmap decode(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes);
  throw InputError(bytes.empty() ? "the file is empty"
                                 : "it is neither PNG nor JPEG, whatever its name says");
}

}  // namespace

void check_pixel_count(int64_t width, int64_t height, int64_t most_in_file) {
  if (width * height > Bitmap::max_pixels) {
    throw InputError(
        fmt::format("it has {} x {} pixels, and the limit is {} in all", width, height, Bitmap::max_pixels));
  }
  if (width * height > most_in_file)
    throw InputError(fmt::format("the file is cut off: it is too short for {} x {} pixels", width, height));
}

void decode_image(std::string_view bytes, const Shape& shape, std::span<uint8_t> out) {
  Bitmap image = decode(bytes);
  if (image.channels > shape[0]) make_grey(image);
  image = resized(upright(std::move(image)), shape[2], shape[1]);
  const int64_t area = image.width * image.height, channels = image.channels;
  for (int64_t channel = 0; channel < shape[0]; ++channel) {
    const uint8_t* const from = &image.pixels[channel % channels];
    for (int64_t pixel = 0; pixel < area; ++pixel) out[channel * area + pixel] = from[pixel * channels];
  }
}

}  // namespace plumb
