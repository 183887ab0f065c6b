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
  void run(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) throw InputError("the PNG file is damaged: " + message_);
    calls();
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void fail(png_structp failed, const char* message) {
    static_cast<PngReader*>(png_get_error_ptr(failed))->message_ = message;
    png_longjmp(failed, 1);
  }

  static void read(png_structp reading, png_bytep out, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(reading))->unread_;
    if (count > unread.size()) png_error(reading, "it is cut off");
    std::memcpy(out, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  std::string message_;
};

/// The colour under a transparent pixel is arbitrary, and often the same as that of the drawing.
void show_over_white(Bitmap& image) {
  const int64_t colours = --image.channels;
  const uint8_t* from = image.pixels.data();
  uint8_t* to = image.pixels.data();
  for (int64_t pixel = image.width * image.height; pixel > 0; --pixel, from += colours + 1) {
    const int alpha = from[colours];
    for (int64_t colour = 0; colour < colours; ++colour)
      *to++ = (from[colour] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
  image.pixels.resize(to - image.pixels.data());
}

}  // namespace

Bitmap decode_png(std::string_view bytes) {
  PngReader reader(bytes);
  png_structp png = reader.png;
  png_infop info = reader.info;
  reader.run([&] { png_read_info(png, info); });
  Bitmap image{png_get_image_width(png, info), png_get_image_height(png, info)};
  constexpr int64_t best_deflate_ratio = 1032;
  check_pixel_count(image.width, image.height,
                    std::ssize(bytes) * 8 * best_deflate_ratio /
                        (png_get_bit_depth(png, info) * png_get_channels(png, info)));

  reader.run([&] {
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  image.channels = png_get_channels(png, info);
  image.pixels.resize(image.height * image.width * image.channels);
  std::vector<png_bytep> rows(image.height);
  for (int64_t y = 0; y < image.height; ++y) rows[y] = &image.pixels[y * image.width * image.channels];
  reader.run([&] {
    png_read_image(png, rows.data());
    png_read_end(png, info);
  });

  if ((png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) != 0) show_over_white(image);
  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &exif_bytes, &exif) != 0)
    image.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_bytes});
  return image;
}

}  // namespace plumb
