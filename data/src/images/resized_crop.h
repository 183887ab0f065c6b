#pragma once

#include "images/bitmap.h"

namespace plumb {

/// A part of an image, in pixels.
struct Box {
  int64_t left, top, width, height;
};

/// As RandomResizedCrop.get_params: ten tries, and then the centre. `key` is that of Dataset::gather().
Box draw_box(const ResizedCrop& crop, int64_t width, int64_t height, uint64_t key);

/// The part that `key` draws of an image without alpha, stretched to that size.
Bitmap resized_crop(const Bitmap& image, const ResizedCrop& crop, uint64_t key, int64_t width,
                    int64_t height);

}  // namespace plumb
