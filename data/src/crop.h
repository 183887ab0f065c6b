#pragma once

#include "plumb/core/random.h"
#include "plumb/data/sample.h"

namespace plumb {

/// How one image is augmented: a row of the crops of ops::BatchImages.
struct Crop {
  /// Where the window starts in the image, which may be outside it.
  int32_t top, left;
  /// 1 to mirror the window, otherwise 0.
  int32_t flip;
};

inline Crop draw_crop(const Augmentation& augmentation, uint64_t key) {
  Random random(key);
  const int64_t padding = augmentation.crop_padding;
  const auto shift = [&] { return static_cast<int32_t>(random.below(2 * padding + 1) - padding); };
  return {.top = shift(), .left = shift(), .flip = augmentation.flip && random.below(2) == 1 ? 1 : 0};
}

}  // namespace plumb
