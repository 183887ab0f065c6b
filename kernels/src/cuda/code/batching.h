#pragma once

#include "cuda/code/operands.h"

// A row that is out of range is clamped.

namespace plumb::cuda {

/// ops::BatchRows. An item is a value of y.
struct BatchRowsArguments {
  const int64_t* rows;
  const int32_t* table;
  int64_t* y;
  int64_t count, samples, width;
};
extern const Entry<BatchRowsArguments> batch_rows;

/// ops::BatchImages. An item is a value of y.
struct BatchImagesArguments {
  const int64_t* rows;
  const uint8_t* pixels;
  const int32_t* crops;
  Buffer means, deviations, y;
  int64_t count, samples;
  /// Of an image: its values, its size, and the distance between two pixels that are side by side.
  int values, height, width, pixel_stride;
};
extern const Entry<BatchImagesArguments> batch_images;

}  // namespace plumb::cuda
