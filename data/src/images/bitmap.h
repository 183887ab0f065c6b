#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "plumb/core/shape.h"

// From an image file's bytes to a model's. All throw InputError, with the cause alone, for a damaged file.

namespace plumb {

struct Bitmap {
  static constexpr int64_t max_pixels = int64_t{1} << 28;

  int64_t width = 0, height = 0;
  /// 1 for grey, or 3 for red, green and blue.
  int64_t channels = 0;
  /// [height, width, channels]
  std::vector<uint8_t> pixels{};
  /// EXIF's, from 1 (upright) to 8.
  int orientation = 1;
};

/// Whatever is transparent is shown over white.
Bitmap decode_png(std::string_view bytes);
Bitmap decode_jpeg(std::string_view bytes);

/// Throws InputError past Bitmap::max_pixels, or past `most_in_file`, the pixels that the file has room for.
void check_pixel_count(int64_t width, int64_t height, int64_t most_in_file);

/// From EXIF data, starting at its byte order. Data that is damaged counts as upright, as it does in viewers.
int exif_orientation(std::string_view exif);

/// Bilinear with antialiasing, as Pillow's.
Bitmap resized(Bitmap image, int64_t width, int64_t height);

/// Decodes a PNG or JPEG file, turns it upright, and writes it to `out` at that shape, in PyTorch's order.
void decode_image(std::string_view bytes, const Shape& shape, std::span<uint8_t> out);

}  // namespace plumb
