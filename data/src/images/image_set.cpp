#include "images/image_set.h"

#include "images/image_batcher.h"
#include "images/resized_crop.h"
#include "images/streamed_images.h"
#include "imported_format.h"
#include "readers.h"
#include "upload.h"

namespace plumb {
namespace {

class ImageSet final : public Dataset {
 public:
  ImageSet(Images images, const DataOptions& options)
      : images_(std::move(images)), batcher_(images_.shape, options) {
    batcher_.arrange(images_.pixels);
  }

  int64_t size() const override { return images_.size(); }
  Batch make_batch(int64_t rows) const override { return batcher_.make_batch(rows, labelled()); }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
              const Batch& batch) const override {
    const std::span<int64_t> target = labelled() ? batch.target.data<int64_t>() : std::span<int64_t>();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      batcher_.fill(batch, row, &images_.pixels[indices[row] * images_.shape.count()], keys);
      if (labelled()) target[row] = images_.labels[indices[row]];
    }
  }

  std::optional<SampleTables> tables(const std::shared_ptr<Memory>& memory) const override {
    if (!labelled()) return std::nullopt;
    SampleTables all = batcher_.tables(memory);
    all.inputs = upload({size(), images_.shape.count()}, images_.pixels, memory);
    all.labels = upload({size()}, std::vector<int32_t>(images_.labels.begin(), images_.labels.end()), memory);
    return all;
  }

 private:
  bool labelled() const { return !images_.labels.empty(); }

  Images images_;
  ImageBatcher batcher_;
};

/// Channel by channel, since an array may have any number of them.
ImageSource with_resized_crop(Images images, const ResizedCrop& crop) {
  const Shape shape = images.shape;
  const int64_t count = images.size();
  auto write = [shape, crop, pixels = std::move(images.pixels)](int64_t index, std::optional<uint64_t> key,
                                                                std::span<uint8_t> out) {
    std::copy_n(&pixels[index * shape.count()], shape.count(), out.begin());
    if (!key) return;
    const int64_t height = shape[1], width = shape[2];
    for (int64_t channel = 0; channel < shape[0]; ++channel) {
      const std::span<uint8_t> plane = out.subspan(channel * height * width, height * width);
      write_planes(resized_crop({width, height, 1, {plane.begin(), plane.end()}}, crop, *key, width, height),
                   plane);
    }
  };
  return {shape, count, std::move(images.labels), std::move(write)};
}

}  // namespace

void check_classifies_images(const std::filesystem::path& file, const SampleFormat& format) {
  if (format.vocabulary > 0) reject(file, "it holds images, but the workload takes the token ids of a text");
  require_plain_format(file, "images", format);
  if (format.classes == 0 && format.has_target)
    reject(file, "it holds images in classes, but the workload predicts numbers (as with the loss mse)");
}

void check_image_shape(const std::filesystem::path& file, const Shape& image, const SampleFormat& format) {
  check_classifies_images(file, format);
  const Shape flat{image.count()};
  const bool as_sequence_of_rows = image[0] == 1 && format.input == Shape{image[1], image[2]};
  if (format.input != image && format.input != flat && !as_sequence_of_rows) {
    reject(file, "its images are {}, but the workload's input is {}; that must be {} or {}", image.text(),
           format.input.text(), image.text(), flat.text());
  }
}

std::shared_ptr<const Dataset> make_image_set(Images images, const DataOptions& options) {
  if (const std::optional<ResizedCrop>& crop = options.augmentation.resized_crop; crop && !options.test_only)
    return stream_from(with_resized_crop(std::move(images), *crop), options);
  return std::make_shared<ImageSet>(std::move(images), options);
}

void make_image_sets(const std::filesystem::path& path, Parts<Images> parts, const DataOptions& options,
                     Data& data) {
  hold_out(path, parts, options, data.notices);
  const auto make = [&](Images images, Fingerprint& fingerprint) {
    if (!options.format.has_target) images.labels.clear();
    fingerprint.add(images.pixels);
    fingerprint.add(images.labels);
    return make_image_set(std::move(images), options);
  };
  make_sets(std::move(parts), make, data);
}

}  // namespace plumb
