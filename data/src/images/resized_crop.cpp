#include "images/resized_crop.h"

#include <algorithm>
#include <cmath>

#include "plumb/core/random.h"

namespace plumb {

Box draw_box(const ResizedCrop& crop, int64_t width, int64_t height, uint64_t key) {
  constexpr int tries = 10;
  // Far from the numbers that the padded crop and the flip draw from the same key.
  Random random(random_at(key, uint64_t{1} << 60));
  const auto across = static_cast<double>(width), down = static_cast<double>(height);
  for (int attempt = 0; attempt < tries; ++attempt) {
    const double area = across * down * random.uniform(crop.scale[0], crop.scale[1]);
    const double ratio = std::exp(random.uniform(std::log(crop.ratio[0]), std::log(crop.ratio[1])));
    // A half goes to the even side, as in Python.
    const double w = std::rint(std::sqrt(area * ratio)), h = std::rint(std::sqrt(area / ratio));
    if (w < 1 || w > across || h < 1 || h > down) continue;
    const auto box_width = static_cast<int64_t>(w), box_height = static_cast<int64_t>(h);
    return {random.below(width - box_width + 1), random.below(height - box_height + 1), box_width,
            box_height};
  }
  int64_t box_width = width, box_height = height;
  if (across / down < crop.ratio[0]) box_height = std::max<int64_t>(1, std::llrint(across / crop.ratio[0]));
  if (across / down > crop.ratio[1]) box_width = std::max<int64_t>(1, std::llrint(down * crop.ratio[1]));
  return {(width - box_width) / 2, (height - box_height) / 2, box_width, box_height};
}

Bitmap resized_crop(const Bitmap& image, const ResizedCrop& crop, uint64_t key, int64_t width,
                    int64_t height) {
  const Box box = draw_box(crop, image.width, image.height, key);
  const int64_t row_values = box.width * image.channels;
  Bitmap part{box.width, box.height, image.channels, std::vector<uint8_t>(box.height * row_values)};
  for (int64_t y = 0; y < box.height; ++y) {
    std::copy_n(&image.pixels[((box.top + y) * image.width + box.left) * image.channels], row_values,
                &part.pixels[y * row_values]);
  }
  return resized(std::move(part), width, height, {.filter = crop.filter});
}

}  // namespace plumb
