#include <algorithm>
#include <array>
#include <gif_lib.h>
#include <memory>
#include <string>

#include "images/bitmap.h"
#include "plumb/core/error.h"

namespace plumb {
namespace {

int read_gif_bytes(GifFileType* gif, GifByteType* out, int wanted) {
  std::string_view& unread = *static_cast<std::string_view*>(gif->UserData);
  const size_t count = unread.copy(reinterpret_cast<char*>(out), wanted);
  unread.remove_prefix(count);
  return static_cast<int>(count);
}

[[noreturn]] void refuse_gif(int error) {
  const char* const cause = GifErrorString(error);
  throw InputError(std::string("the GIF file is damaged or cut off: ") +
                   (cause != nullptr ? cause : "no cause"));
}

void check_gif(const GifFileType* gif, int status) {
  if (status == GIF_ERROR) refuse_gif(gif->Error);
}

/// Reads up to the first frame's pixels, and returns its transparent colour.
int find_first_frame(GifFileType* gif) {
  GraphicsControlBlock control{};
  control.TransparentColor = NO_TRANSPARENT_COLOR;
  while (true) {
    GifRecordType record{};
    check_gif(gif, DGifGetRecordType(gif, &record));
    if (record == IMAGE_DESC_RECORD_TYPE) break;
    if (record != EXTENSION_RECORD_TYPE) refuse_gif(D_GIF_ERR_NO_IMAG_DSCR);
    int code = 0;
    GifByteType* block = nullptr;
    check_gif(gif, DGifGetExtension(gif, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr) check_gif(gif, DGifGetExtensionNext(gif, &block));
  }
  check_gif(gif, DGifGetImageDesc(gif));
  return control.TransparentColor;
}

/// The frame's rows in the order of the file.
std::vector<int> rows_of_frame(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<int> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int row = first; row < frame.Height; row += step) rows.push_back(row);
  }
  return rows;
}

}  // namespace

Bitmap decode_gif(std::string_view bytes) {
  // giflib asks for the zero that closes a frame, which a file with every pixel may lack.
  const std::string closed = std::string(bytes) + '\0';
  std::string_view unread = closed;
  int error = 0;
  const auto close = [](GifFileType* open) { DGifCloseFile(open, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&unread, read_gif_bytes, &error));
  if (!gif) refuse_gif(error);
  const int transparent = find_first_frame(gif.get());
  const GifImageDesc& frame = gif->Image;
  const ColorMapObject* const palette = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;

  Bitmap image{std::max(gif->SWidth, frame.Left + frame.Width),
               std::max(gif->SHeight, frame.Top + frame.Height), 4};
  constexpr int64_t best_lzw_ratio = 4096;
  check_pixel_count(frame.Width, frame.Height);
  check_pixel_count(image.width, image.height, std::ssize(bytes) * best_lzw_ratio);
  // Pillow fills the rest of the screen so, whatever background the file names.
  std::vector<GifPixelType> indices(image.width * image.height, std::max(transparent, 0));
  for (const int row : rows_of_frame(frame))
    check_gif(gif.get(),
              DGifGetLine(gif.get(), &indices[(frame.Top + row) * image.width + frame.Left], frame.Width));

  image.pixels.resize(indices.size() * image.channels);
  uint8_t* out = image.pixels.data();
  for (const GifPixelType index : indices) {
    GifColorType colour{index, index, index};
    if (palette != nullptr) colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
    const uint8_t alpha = index == transparent ? 0 : 255;
    out = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue, alpha}, out).out;
  }
  return image;
}

}  // namespace plumb
