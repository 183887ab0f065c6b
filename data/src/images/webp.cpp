#include <memory>
#include <webp/demux.h>

#include "images/bitmap.h"
#include "plumb/core/error.h"

namespace plumb {

Bitmap decode_webp(std::string_view bytes) {
  constexpr const char* damage = "the WebP file is damaged or cut off";
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  int width = 0, height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0) throw InputError(damage);
  check_pixel_count(width, height);

  // It reads still images too, and gives red, green, blue and alpha.
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* pixels = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &pixels, &time) == 0) {
    throw InputError(damage);
  }
  Bitmap image{canvas.canvas_width, canvas.canvas_height, 4};
  image.pixels.assign(pixels, pixels + image.width * image.height * image.channels);

  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &found) != 0) {
    const std::string_view exif(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
    image.orientation = exif_orientation(exif.substr(exif.starts_with(exif_label) ? exif_label.size() : 0));
    WebPDemuxReleaseChunkIterator(&found);
  }
  return image;
}

}  // namespace plumb
