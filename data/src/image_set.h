#pragma once

#include <filesystem>
#include <vector>

#include "plumb/data/dataset.h"

namespace plumb {

struct Images {
  /// Of one image: [channels, height, width].
  Shape shape{};
  /// Image after image, each in PyTorch's order.
  std::vector<uint8_t> pixels{};
  std::vector<uint8_t> labels{};
};

// These throw InputError, naming `file`, for data that does not suit the format.
void check_image_shape(const std::filesystem::path& file, const Shape& image, const SampleFormat& format);
void check_labels(const std::filesystem::path& file, std::span<const uint8_t> labels,
                  const SampleFormat& format);

/// Expects images that passed both checks. Throws InputError if the normalisation or the crop does not suit
/// them.
std::shared_ptr<const Dataset> make_image_set(Images images, const DataOptions& options);

}  // namespace plumb
