// clang-format off: jpeglib.h needs FILE and size_t first.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <csetjmp>
#include <string>

#include "images/bitmap.h"
#include "plumb/core/error.h"

namespace plumb {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;
/// Each scan of a progressive file is a pass over the whole image, and real files have about ten.
constexpr int max_scans = 100;
constexpr const char* cut_jpeg = "the JPEG file is damaged: it is cut off";

class JpegReader {
 public:
  JpegReader() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = warn;
    run([&] { jpeg_create_decompress(&info); });
    info.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&info); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  /// libjpeg reports an error by a long jump, so `calls` must make nothing that has a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(jump_) != 0) {
      throw InputError(
          is_cut ? cut_jpeg : std::string("the JPEG file is damaged or of a rare kind: ") + message_.data());
    }
    calls();
  }

  jpeg_decompress_struct info{};
  /// The bytes ran out, perhaps only before the closing marker.
  bool is_cut = false;
  /// The closing marker came before the last pixels.
  bool ends_early = false;

 private:
  static JpegReader& of(j_common_ptr common) { return *static_cast<JpegReader*>(common->client_data); }

  static void fail(j_common_ptr common) {
    common->err->format_message(common, of(common).message_.data());
    std::longjmp(of(common).jump_, 1);
  }

  /// After most of these warnings, libjpeg makes up the pixels that it could not read.
  static void warn(j_common_ptr common, int /*level*/) {
    JpegReader& reader = of(common);
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF) reader.is_cut = true;
    if (code == JWRN_HUFF_BAD_CODE) fail(common);
    if (code != JWRN_HIT_MARKER && code != JWRN_MUST_RESYNC) return;
    // Pillow reads a file that was closed early, so sets have them.
    reader.ends_early = reader.info.unread_marker == JPEG_EOI && !reader.is_cut;
    if (!reader.ends_early) fail(common);
  }

  static void limit_scans(j_common_ptr common) {
    JpegReader& reader = of(common);
    if (reader.info.input_scan_number <= max_scans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "it has more than %d scans", max_scans);
    std::longjmp(reader.jump_, 1);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{limit_scans, 0, 0, 0, 0};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

int orientation_of(const jpeg_decompress_struct& info) {
  for (jpeg_saved_marker_ptr marker = info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(exif_label)) return exif_orientation(data.substr(exif_label.size()));
  }
  return 1;
}

/// Of a file that is cut off between its scans, libjpeg would give a blurred or grey picture with no warning.
bool has_every_scan(const jpeg_decompress_struct& info) {
  for (int index = 0; index < info.num_components; ++index) {
    if (info.comp_info[index].quant_table == nullptr) return false;
    const auto is_exact = [](int missing_bits) { return missing_bits == 0; };
    if (info.progressive_mode != 0 && !std::ranges::all_of(info.coef_bits[index], is_exact)) return false;
  }
  return true;
}

/// As Adobe's programs store it, 255 is no ink.
void cmyk_to_rgb(Bitmap& image) {
  const uint8_t* from = image.pixels.data();
  uint8_t* to = image.pixels.data();
  for (int64_t pixel = image.width * image.height; pixel > 0; --pixel, from += 4) {
    const int key = from[3];
    for (int colour = 0; colour < 3; ++colour) *to++ = (from[colour] * key + 127) / 255;
  }
  image.channels = 3;
  image.pixels.resize(to - image.pixels.data());
}

}  // namespace

Bitmap decode_jpeg(std::string_view bytes) {
  JpegReader reader;
  jpeg_decompress_struct& info = reader.info;
  reader.run([&] {
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&info, exif_marker, /*length_limit=*/0xffff);
    jpeg_read_header(&info, /*require_image=*/TRUE);
  });
  if (info.out_color_space == JCS_UNKNOWN) throw InputError("its colours are not grey, RGB or CMYK");
  // Huffman's code takes a bit at least for each block.
  check_pixel_count(info.image_width, info.image_height, std::ssize(bytes) * 8 * DCTSIZE2);

  reader.run([&] { jpeg_start_decompress(&info); });
  Bitmap image{info.output_width, info.output_height, info.output_components, {}, orientation_of(info)};
  image.pixels.resize(image.height * image.width * image.channels);
  reader.run([&] {
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = &image.pixels[info.output_scanline * image.width * image.channels];
      jpeg_read_scanlines(&info, &row, 1);
    }
  });
  // The arithmetic decoder never warns of missing bytes.
  if (reader.is_cut && (info.arith_code != 0 || !has_every_scan(info))) throw InputError(cut_jpeg);
  // An unfinished copy may be padded with zeros, which libjpeg takes for pixels. Two are only a lost marker.
  const size_t zeros = bytes.size() - 1 - bytes.find_last_not_of('\0');
  image.ends_early = reader.ends_early || (zeros > 2 && (reader.is_cut || info.src->bytes_in_buffer < zeros));
  if (info.out_color_space == JCS_CMYK) cmyk_to_rgb(image);
  return image;
}

}  // namespace plumb
