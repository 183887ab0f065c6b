#include "images/image_batcher.h"

#include <algorithm>
#include <fmt/core.h>

#include "upload.h"

namespace plumb {

ImageBatcher::ImageBatcher(const Shape& shape, const DataOptions& options)
    : shape_(shape),
      format_(options.format),
      augmentation_(options.augmentation),
      channels_(shape[0]),
      height_(shape[1]),
      width_(shape[2]),
      channels_last_(format_.input.rank() == 3) {
  const int64_t largest_padding = std::max(height_, width_);
  if (augmentation_.crop_padding < 0 || augmentation_.crop_padding > largest_padding) {
    throw InputError(fmt::format("the crop's padding is {}; for images of {} it must be from 0 to {}",
                                 augmentation_.crop_padding, shape_.text(), largest_padding));
  }
  if (augmentation_.resized_crop) augmentation_.resized_crop->validate();
  if (options.normalization.empty()) return;
  means_ = spread(options.normalization.mean, "mean", 0);
  deviations_ = spread(options.normalization.std, "std", 1);
  if (!std::ranges::all_of(deviations_, [](float deviation) { return deviation > 0; })) {
    throw InputError("the normalisation's std must be positive");
  }
}

void ImageBatcher::arrange(std::span<uint8_t> images) const {
  if (!channels_last_ || channels_ == 1) return;
  // Copies, since a store of a byte could change any member.
  const int64_t area = height_ * width_, channels = channels_;
  std::vector<uint8_t> planes(shape_.count());
  for (auto image = images.begin(); image != images.end(); image += std::ssize(planes)) {
    std::copy_n(image, planes.size(), planes.begin());
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t pixel = 0; pixel < area; ++pixel)
        image[pixel * channels + channel] = planes[channel * area + pixel];
    }
  }
}

Batch ImageBatcher::make_batch(int64_t rows, bool labelled) const {
  return {.input = Tensor::empty(format_.input_type(rows)),
          .target = labelled ? Tensor::empty(format_.target_type(rows)) : Tensor()};
}

void ImageBatcher::fill(const Batch& batch, int64_t row, const uint8_t* image,
                        std::span<const uint64_t> keys) const {
  float* const out = static_cast<float*>(batch.input.storage()->data()) + row * shape_.count();
  if (keys.empty() || (augmentation_.crop_padding == 0 && !augmentation_.flip)) {
    std::transform(image, image + shape_.count(), out, [](uint8_t pixel) { return scaled(pixel); });
  } else {
    augment(image, draw_crop(augmentation_, keys[row]), out);
  }
  for (size_t i = 0; i < means_.size(); ++i) out[i] = (out[i] - means_[i]) / deviations_[i];
}

SampleTables ImageBatcher::tables(const std::shared_ptr<Memory>& memory) const {
  return {.image = shape_,
          .means = means_.empty() ? Tensor() : upload({shape_.count()}, means_, memory),
          .deviations = means_.empty() ? Tensor() : upload({shape_.count()}, deviations_, memory),
          .augmentation = augmentation_};
}

std::vector<float> ImageBatcher::spread(const std::vector<double>& by_channel, std::string_view name,
                                        float otherwise) const {
  std::vector<float> values(shape_.count(), otherwise);
  if (by_channel.empty()) return values;
  if (by_channel.size() != 1 && std::ssize(by_channel) != channels_) {
    throw InputError(
        fmt::format("the normalisation's {} has {} values; give one, or one for each channel of {}", name,
                    by_channel.size(), shape_.text()));
  }
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const auto value = static_cast<float>(by_channel[channel % by_channel.size()]);
    for (int64_t pixel = 0; pixel < height_ * width_; ++pixel) values[offset(channel, pixel)] = value;
  }
  return values;
}

void ImageBatcher::augment(const uint8_t* image, const Crop& crop, float* out) const {
  const int64_t top = crop.top;
  const int64_t left = crop.left;
  const bool flip = crop.flip != 0;
  std::fill_n(out, shape_.count(), 0.0F);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    for (int64_t y = std::max<int64_t>(0, -top); y < std::min(height_, height_ - top); ++y) {
      for (int64_t x = std::max<int64_t>(0, -left); x < std::min(width_, width_ - left); ++x) {
        out[offset(channel, y * width_ + (flip ? width_ - 1 - x : x))] =
            scaled(image[offset(channel, (y + top) * width_ + x + left)]);
      }
    }
  }
}

}  // namespace plumb
