#include "cuda/code/batching.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

__device__ int64_t clamped_sample(int64_t sample, int64_t samples) {
  return sample < 0 ? 0 : sample < samples ? sample : samples - 1;
}

__device__ uint8_t cropped_pixel(const BatchImagesArguments& args, const uint8_t* image, const int32_t* crop,
                                 int place) {
  const int x = place / args.pixel_stride % args.width;
  const int y = place / args.pixel_stride / args.width % args.height;
  const int64_t from_y = int64_t{crop[0]} + y;
  const int64_t from_x = int64_t{crop[1]} + (crop[2] != 0 ? args.width - 1 - x : x);
  if (from_y < 0 || from_y >= args.height || from_x < 0 || from_x >= args.width) return 0;
  return image[place + ((from_y - y) * args.width + from_x - x) * args.pixel_stride];
}

}  // namespace

PLUMB_KERNEL(batch_rows, BatchRowsArguments, 256) {
  for (int64_t i = thread_in_grid(); i < args.count; i += threads_in_grid()) {
    const int64_t sample = clamped_sample(args.rows[i / args.width], args.samples);
    args.y[i] = args.table[sample * args.width + i % args.width];
  }
}

PLUMB_KERNEL(batch_images, BatchImagesArguments, 256) {
  for (int64_t i = thread_in_grid(); i < args.count; i += threads_in_grid()) {
    const int64_t row = i / args.values;
    const auto place = static_cast<int>(i - row * args.values);
    const uint8_t* image = args.pixels + clamped_sample(args.rows[row], args.samples) * args.values;
    const uint8_t pixel =
        args.crops != nullptr ? cropped_pixel(args, image, args.crops + 3 * row, place) : image[place];
    // Divisions, which are correctly rounded, for the same bits as the host's.
    float value = static_cast<float>(pixel) / 255.0F;
    if (args.means.data != nullptr) value = (value - load(args.means, place)) / load(args.deviations, place);
    store(args.y, i, value);
  }
}

}  // namespace plumb::cuda
