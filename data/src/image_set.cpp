#include "image_set.h"

#include <algorithm>

#include "crop.h"
#include "readers.h"
#include "upload.h"

namespace plumb {
namespace {

/// A division, since multiplying by 1 / 255 gives other bits than PyTorch's ToTensor.
float scaled(uint8_t pixel) { return static_cast<float>(pixel) / 255.0F; }

/// Holds each image in the order in which a batch stores it, so that gathering is one vectorised loop a row.
class ImageSet final : public Dataset {
 public:
  ImageSet(Images images, const DataOptions& options)
      : images_(std::move(images)),
        format_(options.format),
        augmentation_(options.augmentation),
        channels_(images_.shape[0]),
        height_(images_.shape[1]),
        width_(images_.shape[2]),
        channels_last_(format_.input.rank() == 3) {
    const int64_t largest_padding = std::max(height_, width_);
    if (augmentation_.crop_padding < 0 || augmentation_.crop_padding > largest_padding) {
      throw InputError(fmt::format("the crop's padding is {}; for images of {} it must be from 0 to {}",
                                   augmentation_.crop_padding, images_.shape.text(), largest_padding));
    }
    if (channels_last_ && channels_ > 1) interleave_channels();
    if (!options.normalization.empty()) {
      means_ = spread(options.normalization.mean, "mean", 0);
      deviations_ = spread(options.normalization.std, "std", 1);
      if (!std::ranges::all_of(deviations_, [](float deviation) { return deviation > 0; })) {
        throw InputError("the normalisation's std must be positive");
      }
    }
  }

  int64_t size() const override { return std::ssize(images_.labels); }

  Batch make_batch(int64_t rows) const override {
    return {.input = Tensor::empty(format_.input_type(rows)),
            .target = Tensor::empty(format_.target_type(rows))};
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
              const Batch& batch) const override {
    const int64_t values = images_.shape.count();
    float* const input = batch.input.data<float>().data();
    const std::span<int64_t> target = batch.target.data<int64_t>();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      const uint8_t* image = &images_.pixels[indices[row] * values];
      float* out = input + row * values;
      if (keys.empty() || augmentation_.empty()) {
        std::transform(image, image + values, out, [](uint8_t pixel) { return scaled(pixel); });
      } else {
        augment(image, draw_crop(augmentation_, keys[row]), out);
      }
      for (size_t i = 0; i < means_.size(); ++i) out[i] = (out[i] - means_[i]) / deviations_[i];
      target[row] = images_.labels[indices[row]];
    }
  }

  std::optional<SampleTables> tables(const std::shared_ptr<Memory>& memory) const override {
    const int64_t values = images_.shape.count();
    const std::vector<int32_t> labels(images_.labels.begin(), images_.labels.end());
    return SampleTables{.inputs = upload({size(), values}, images_.pixels, memory),
                        .labels = upload({size()}, labels, memory),
                        .image = images_.shape,
                        .means = means_.empty() ? Tensor() : upload({values}, means_, memory),
                        .deviations = means_.empty() ? Tensor() : upload({values}, deviations_, memory),
                        .augmentation = augmentation_};
  }

 private:
  int64_t offset(int64_t channel, int64_t pixel) const {
    return channels_last_ ? pixel * channels_ + channel : channel * height_ * width_ + pixel;
  }

  void interleave_channels() {
    const int64_t area = height_ * width_;
    std::vector<uint8_t> planes(images_.shape.count());
    for (auto image = images_.pixels.begin(); image != images_.pixels.end(); image += std::ssize(planes)) {
      std::copy_n(image, planes.size(), planes.begin());
      for (int64_t channel = 0; channel < channels_; ++channel) {
        for (int64_t pixel = 0; pixel < area; ++pixel)
          image[offset(channel, pixel)] = planes[channel * area + pixel];
      }
    }
  }

  /// From a value for each channel to one for each value of an image.
  std::vector<float> spread(const std::vector<double>& by_channel, std::string_view name,
                            float otherwise) const {
    std::vector<float> values(images_.shape.count(), otherwise);
    if (by_channel.empty()) return values;
    if (by_channel.size() != 1 && std::ssize(by_channel) != channels_) {
      throw InputError(
          fmt::format("the normalisation's {} has {} values; give one, or one for each channel of {}", name,
                      by_channel.size(), images_.shape.text()));
    }
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const auto value = static_cast<float>(by_channel[channel % by_channel.size()]);
      for (int64_t pixel = 0; pixel < height_ * width_; ++pixel) values[offset(channel, pixel)] = value;
    }
    return values;
  }

  void augment(const uint8_t* image, const Crop& crop, float* out) const {
    const int64_t top = crop.top;
    const int64_t left = crop.left;
    const bool flip = crop.flip != 0;
    std::fill_n(out, images_.shape.count(), 0.0F);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (int64_t y = std::max<int64_t>(0, -top); y < std::min(height_, height_ - top); ++y) {
        for (int64_t x = std::max<int64_t>(0, -left); x < std::min(width_, width_ - left); ++x) {
          out[offset(channel, y * width_ + (flip ? width_ - 1 - x : x))] =
              scaled(image[offset(channel, (y + top) * width_ + x + left)]);
        }
      }
    }
  }

  Images images_;
  SampleFormat format_;
  Augmentation augmentation_;
  int64_t channels_, height_, width_;
  bool channels_last_;
  /// Both empty without normalisation.
  std::vector<float> means_, deviations_;
};

}  // namespace

void check_image_shape(const std::filesystem::path& file, const Shape& image, const SampleFormat& format) {
  if (format.vocabulary > 0) reject(file, "it holds images, but the workload takes the token ids of a text");
  const Shape flat{image.count()};
  const bool as_sequence_of_rows = image[0] == 1 && format.input == Shape{image[1], image[2]};
  if (format.input != image && format.input != flat && !as_sequence_of_rows) {
    reject(file, "its images are {}, but the workload's input is {}; that must be {} or {}", image.text(),
           format.input.text(), image.text(), flat.text());
  }
}

void check_labels(const std::filesystem::path& file, std::span<const uint8_t> labels,
                  const SampleFormat& format) {
  const auto wrong = std::ranges::find_if(labels, [&](uint8_t label) { return label >= format.classes; });
  if (wrong != labels.end()) {
    reject(file, "label {} of sample {} is out of range: the workload has {} classes, 0 to {}", *wrong,
           wrong - labels.begin(), format.classes, format.classes - 1);
  }
}

std::shared_ptr<const Dataset> make_image_set(Images images, const DataOptions& options) {
  return std::make_shared<ImageSet>(std::move(images), options);
}

}  // namespace plumb
