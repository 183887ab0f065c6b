#pragma once

#include <filesystem>
#include <vector>

#include "parts.h"

namespace plumb {

struct Images {
  /// Of one image: [channels, height, width].
  Shape shape{};
  /// Image after image, each in PyTorch's order.
  std::vector<uint8_t> pixels{};
  /// Empty if they have none.
  std::vector<int64_t> labels{};

  int64_t size() const { return std::ssize(pixels) / shape.count(); }
  Images select(std::span<const int64_t> rows) const {
    return {shape, select_rows(pixels, rows, shape.count()), select_rows(labels, rows)};
  }
};

// These throw InputError, naming `file`, for a workload that does not classify images, or not of this shape.
void check_classifies_images(const std::filesystem::path& file, const SampleFormat& format);
void check_image_shape(const std::filesystem::path& file, const Shape& image, const SampleFormat& format);

/// Holds images that passed the checks. Throws InputError if the normalisation
/// or the crop does not suit them.
std::shared_ptr<const Dataset> make_image_set(Images images, const DataOptions& options);

/// Holds out what is missing of `parts`, and gives `data` its sets.
void make_image_sets(const std::filesystem::path& path, Parts<Images> parts, const DataOptions& options,
                     Data& data);

}  // namespace plumb
