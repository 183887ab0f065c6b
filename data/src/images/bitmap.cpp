#include "images/bitmap.h"

#include <algorithm>
#include <fmt/core.h>

#include "plumb/core/error.h"

namespace plumb {
namespace {

bool is_png(std::string_view start) { return start.starts_with("\x89PNG"); }
bool is_jpeg(std::string_view start) { return start.starts_with("\xff\xd8\xff"); }
bool is_gif(std::string_view start) { return start.starts_with("GIF87a") || start.starts_with("GIF89a"); }

bool holds_at(std::string_view start, size_t place, std::string_view wanted) {
  return start.size() > place && start.substr(place).starts_with(wanted);
}

bool is_webp(std::string_view start) { return start.starts_with("RIFF") && holds_at(start, 8, "WEBP"); }
/// A text may start with these two letters, but has no zeros where the size of the header would.
bool is_bmp(std::string_view start) { return start.starts_with("BM") && holds_at(start, 15, {"\0\0\0", 3}); }

/// The weights of ITU-R 601, in units of 2^-16.
uint8_t luma(const uint8_t* rgb) {
  return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + (1 << 15)) >> 16;
}

void make_grey(Bitmap& image) {
  const int64_t area = image.width * image.height;
  uint8_t* const pixels = image.pixels.data();
  for (int64_t pixel = 0; pixel < area; ++pixel) pixels[pixel] = luma(pixels + 3 * pixel);
  image.pixels.resize(area);
  image.channels = 1;
}

/// The colour under a transparent pixel is arbitrary, and often the same as that of the drawing.
void show_over(int ground, Bitmap& image) {
  const int64_t colours = --image.channels;
  const uint8_t* from = image.pixels.data();
  uint8_t* to = image.pixels.data();
  for (int64_t pixel = image.width * image.height; pixel > 0; --pixel, from += colours + 1) {
    const int alpha = from[colours];
    for (int64_t colour = 0; colour < colours; ++colour)
      *to++ = (from[colour] * alpha + ground * (255 - alpha) + 127) / 255;
  }
  image.pixels.resize(to - image.pixels.data());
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

}  // namespace

bool starts_as_image(std::string_view start) {
  return is_png(start) || is_jpeg(start) || is_gif(start) || is_webp(start) || is_bmp(start);
}

bool is_16_bit_png(std::string_view start) {
  constexpr size_t bit_depth = 24;
  return is_png(start) && holds_at(start, bit_depth, "\x10");
}

Bitmap decode_image(std::string_view bytes, const std::optional<PixelRange>& range) {
  if (is_png(bytes)) return decode_png(bytes, range);
  // libjpeg passes over stray bytes after these two.
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes);
  if (is_gif(bytes)) return decode_gif(bytes);
  if (is_webp(bytes)) return decode_webp(bytes);
  if (is_bmp(bytes)) return decode_bmp(bytes);
  throw InputError(bytes.empty() ? "the file is empty"
                                 : "it is not PNG, JPEG, GIF, BMP or WebP, whatever its name says");
}

void check_pixel_count(int64_t width, int64_t height, int64_t most_in_file) {
  if (width < 1 || height < 1) throw InputError("it has no pixels");
  if (width * height > Bitmap::max_pixels) {
    throw InputError(
        fmt::format("it has {} x {} pixels, and the limit is {} in all", width, height, Bitmap::max_pixels));
  }
  if (width * height > most_in_file)
    throw InputError(fmt::format("the file is cut off: it is too short for {} x {} pixels", width, height));
}

uint8_t ground_for(const Bitmap& image) {
  if (image.channels % 2 != 0) return white_ground;
  constexpr int near = 32;
  int64_t visible = 0, light = 0, dark = 0;
  for (size_t start = 0; start < image.pixels.size(); start += image.channels) {
    const uint8_t* const pixel = &image.pixels[start];
    const int alpha = pixel[image.channels - 1], grey = image.channels == 2 ? pixel[0] : luma(pixel);
    visible += alpha;
    light += grey > 255 - near ? alpha : 0;
    dark += grey < near ? alpha : 0;
  }
  const bool is_opaque = visible == 255 * image.width * image.height;
  if (is_opaque || light <= visible / 4) return white_ground;
  return dark <= visible / 4 ? 0 : 128;
}

Bitmap as_shown(Bitmap image, uint8_t ground, int64_t channels) {
  if (image.channels % 2 == 0) show_over(ground, image);
  if (image.channels > channels) make_grey(image);
  return upright(std::move(image));
}

void write_planes(const Bitmap& image, std::span<uint8_t> out) {
  const int64_t area = image.width * image.height, channels = image.channels;
  for (int64_t channel = 0; channel < std::ssize(out) / area; ++channel) {
    const uint8_t* const from = &image.pixels[channel % channels];
    for (int64_t pixel = 0; pixel < area; ++pixel) out[channel * area + pixel] = from[pixel * channels];
  }
}

}  // namespace plumb
