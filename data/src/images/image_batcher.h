#pragma once

#include "crop.h"
#include "plumb/data/dataset.h"

namespace plumb {

/// Turns the bytes of images into the rows of batches, wherever the bytes are kept.
class ImageBatcher {
 public:
  /// `shape` is [channels, height, width]. Throws InputError if the normalisation or the crop does not suit
  /// it.
  ImageBatcher(const Shape& shape, const DataOptions& options);

  /// From PyTorch's order to that in which a batch stores an image, so that fill() is one vectorised loop.
  void arrange(std::span<uint8_t> images) const;
  Batch make_batch(int64_t rows, bool labelled) const;
  /// From an arranged image, which gets the padded crop and the flip if there are `keys`.
  void fill(const Batch& batch, int64_t row, const uint8_t* image, std::span<const uint64_t> keys) const;
  /// All but the inputs and labels.
  SampleTables tables(const std::shared_ptr<Memory>& memory) const;

 private:
  int64_t offset(int64_t channel, int64_t pixel) const {
    return channels_last_ ? pixel * channels_ + channel : channel * height_ * width_ + pixel;
  }
  /// From a value for each channel to one for each value of an image.
  std::vector<float> spread(const std::vector<double>& by_channel, std::string_view name,
                            float otherwise) const;
  void augment(const uint8_t* image, const Crop& crop, float* out) const;

  Shape shape_;
  SampleFormat format_;
  Augmentation augmentation_;
  int64_t channels_, height_, width_;
  bool channels_last_;
  /// Both empty without normalisation.
  std::vector<float> means_, deviations_;
};

/// A division, since multiplying by 1 / 255 gives other bits than PyTorch's ToTensor.
inline float scaled(uint8_t pixel) { return static_cast<float>(pixel) / 255.0F; }

}  // namespace plumb
