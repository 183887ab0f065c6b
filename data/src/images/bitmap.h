#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "plumb/core/shape.h"
#include "plumb/data/image_options.h"

// From an image file's bytes to a model's. All throw InputError, with the cause alone, for a damaged file.

namespace plumb {

struct Bitmap {
  static constexpr int64_t max_pixels = int64_t{1} << 28;

  int64_t width = 0, height = 0;
  /// 1 for grey, or 3 for red, green and blue. Alpha, if there is any, makes one more.
  int64_t channels = 0;
  /// [height, width, channels]
  std::vector<uint8_t> pixels{};
  /// EXIF's, from 1 (upright) to 8.
  int orientation = 1;
  /// The file was closed, or is all zeros, before its last pixels, which the decoder has filled in.
  bool ends_early = false;
};

/// All that decides the bytes which a model gets from a file.
struct ImageReading {
  /// [channels, height, width]
  Shape shape{};
  Resizing resize{};
  /// Without it, each 16-bit file is scaled from the 8, 12 or 16 bits that its own values need.
  std::optional<PixelRange> range = PixelRange();
  /// Shows what is transparent over white, even where that hides the picture.
  bool always_over_white = false;
};

/// Enough of a file's start for starts_as_image() and is_16_bit_png().
constexpr size_t image_start_bytes = 32;
bool starts_as_image(std::string_view start);
bool is_16_bit_png(std::string_view start);

/// By its contents, since files are often saved under the wrong extension. Of an animation, the first frame.
Bitmap decode_image(std::string_view bytes, const std::optional<PixelRange>& range);
Bitmap decode_png(std::string_view bytes, const std::optional<PixelRange>& range);
Bitmap decode_jpeg(std::string_view bytes);
Bitmap decode_gif(std::string_view bytes);
Bitmap decode_bmp(std::string_view bytes);
Bitmap decode_webp(std::string_view bytes);

/// The lowest and highest values of a 16-bit PNG file. Nothing if all of it is transparent.
std::optional<PixelRange> values_in_png(std::string_view bytes);

/// Throws InputError past Bitmap::max_pixels, or past `most_in_file`, the pixels that the file has room for.
void check_pixel_count(int64_t width, int64_t height, int64_t most_in_file = Bitmap::max_pixels);

/// From EXIF data, starting at its byte order. Data that is damaged counts as upright, as it does in viewers.
int exif_orientation(std::string_view exif);
/// What comes before that in a JPEG file, and in some WebP files.
constexpr std::string_view exif_label("Exif\0\0", 6);

/// Of an image without alpha.
Bitmap resized(Bitmap image, int64_t width, int64_t height, const Resizing& how);

constexpr uint8_t white_ground = 255;
/// The grey to show through what is transparent: white, unless that would hide a good part of the picture.
uint8_t ground_for(const Bitmap& image);

/// Over that grey and upright, with at most that many channels.
Bitmap as_shown(Bitmap image, uint8_t ground, int64_t channels);
/// In PyTorch's order. A grey image fills every channel that `out` has.
void write_planes(const Bitmap& image, std::span<uint8_t> out);

}  // namespace plumb
