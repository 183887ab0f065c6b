#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <png.h>
#include <string>

#include "images/bitmap.h"
#include "plumb/core/error.h"

namespace plumb {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : unread_(bytes) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, const char*) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, read);
  }
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  /// libpng reports an error by a long jump, so `calls` must make nothing that has a destructor.
  template <class Calls>
  bool succeeds(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) return false;
    calls();
    return true;
  }
  [[noreturn]] void refuse() const { throw InputError("the PNG file is damaged: " + message_); }

  /// Whether the bytes ran out only after the last pixel.
  bool is_cut_after_pixels() const {
    return is_cut_ && (png_get_interlace_type(png, info) == PNG_INTERLACE_NONE
                           ? png_get_current_row_number(png) == png_get_image_height(png, info)
                           : png_get_current_pass_number(png) == PNG_INTERLACE_ADAM7_PASSES);
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void fail(png_structp failed, const char* message) {
    static_cast<PngReader*>(png_get_error_ptr(failed))->message_ = message;
    png_longjmp(failed, 1);
  }

  static void read(png_structp reading, png_bytep out, size_t count) {
    PngReader& reader = *static_cast<PngReader*>(png_get_io_ptr(reading));
    reader.is_cut_ = count > reader.unread_.size();
    if (reader.is_cut_) png_error(reading, "it is cut off");
    std::memcpy(out, reader.unread_.data(), count);
    reader.unread_.remove_prefix(count);
  }

  std::string_view unread_;
  std::string message_;
  bool is_cut_ = false;
};

/// If the file has 16 bits, each value takes two of the pixels' bytes, the higher first.
Bitmap read_png(std::string_view bytes) {
  PngReader reader(bytes);
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (!reader.succeeds([&] { png_read_info(png, info); })) reader.refuse();
  Bitmap image{png_get_image_width(png, info), png_get_image_height(png, info)};
  constexpr int64_t best_deflate_ratio = 1032;
  check_pixel_count(image.width, image.height,
                    std::ssize(bytes) * 8 * best_deflate_ratio /
                        (png_get_bit_depth(png, info) * png_get_channels(png, info)));

  const auto prepare = [&] {
    // libpng would otherwise ask for bytes that are not there before it has used those that are.
    if (bytes.rfind("IEND") == std::string_view::npos) png_set_compression_buffer_size(png, 1);
    png_set_expand(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  };
  if (!reader.succeeds(prepare)) reader.refuse();
  image.channels = png_get_channels(png, info);
  const size_t row_bytes = png_get_rowbytes(png, info);
  image.pixels.resize(image.height * row_bytes);
  std::vector<png_bytep> rows(image.height);
  for (int64_t y = 0; y < image.height; ++y) rows[y] = &image.pixels[y * row_bytes];
  if (reader.succeeds([&] { png_read_image(png, rows.data()); })) {
    // EXIF data may follow the pixels, and damage there does not spoil them.
    reader.succeeds([&] { png_read_end(png, info); });
  } else if (!reader.is_cut_after_pixels()) {
    reader.refuse();
  }

  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &exif_bytes, &exif) != 0)
    image.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_bytes});
  return image;
}

int64_t wide_value(const Bitmap& image, int64_t index) {
  return image.pixels[2 * index] << 8 | image.pixels[2 * index + 1];
}

/// Without alpha.
int64_t colours_of(const Bitmap& image) { return image.channels < 3 ? 1 : 3; }

bool has_16_bits(const Bitmap& image) {
  return std::ssize(image.pixels) > image.width * image.height * image.channels;
}

std::optional<PixelRange> visible_values(const Bitmap& image) {
  const int64_t count = image.width * image.height * image.channels, colours = colours_of(image);
  PixelRange seen{PixelRange::most, 0};
  for (int64_t start = 0; start < count; start += image.channels) {
    if (colours < image.channels && wide_value(image, start + colours) == 0) continue;
    for (int64_t index = start; index < start + colours; ++index)
      seen = {std::min(seen.black, wide_value(image, index)), std::max(seen.white, wide_value(image, index))};
  }
  return seen.black <= seen.white ? std::optional(seen) : std::nullopt;
}

/// In steps of four bits, so that a picture which is merely dark stays dark.
PixelRange own_range(const Bitmap& image) {
  const int64_t highest = visible_values(image).value_or(PixelRange()).white;
  return {0, highest <= 255 ? 255 : highest <= 4095 ? 4095 : PixelRange::most};
}

}  // namespace

Bitmap decode_png(std::string_view bytes, const std::optional<PixelRange>& range) {
  Bitmap image = read_png(bytes);
  if (!has_16_bits(image)) return image;
  const int64_t count = image.width * image.height * image.channels;
  const PixelRange of_colours = range ? *range : own_range(image);
  for (int64_t index = 0; index < count; ++index) {
    const auto [black, white] = index % image.channels < colours_of(image) ? of_colours : PixelRange();
    const int64_t value = std::clamp(wide_value(image, index), black, white);
    image.pixels[index] = ((value - black) * 255 + (white - black) / 2) / (white - black);
  }
  image.pixels.resize(count);
  return image;
}

std::optional<PixelRange> values_in_png(std::string_view bytes) {
  const Bitmap image = read_png(bytes);
  return has_16_bits(image) ? visible_values(image) : std::nullopt;
}

}  // namespace plumb
