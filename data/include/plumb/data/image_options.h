#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plumb {

/// How an image file is brought to a model's input, with the pixels that Pillow gives.
struct Resizing {
  enum class Filter : uint8_t { bilinear, bicubic, lanczos, nearest };
  static constexpr auto filter_names =
      std::to_array<std::string_view>({"bilinear", "bicubic", "lanczos", "nearest"});
  static constexpr double least_crop = 0.01;

  Filter filter = Filter::bilinear;
  /// timm's crop_pct, at most 1: the image keeps its proportions, is scaled to cover the input divided by
  /// this, and its centre is cut out. Without it, the whole image is stretched.
  std::optional<double> crop{};

  bool operator==(const Resizing&) const = default;
};

/// torchvision's RandomResizedCrop: a random part of the image, stretched to the model's input.
struct ResizedCrop {
  /// The range of the part's share of the image's area.
  std::array<double, 2> scale{0.08, 1};
  /// The range of its width over its height.
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};
  Resizing::Filter filter = Resizing::Filter::bilinear;

  /// Throws InputError for a range that is empty or impossible.
  void validate() const;
};

/// The values in a 16-bit file that become 0 and 255. Those beyond them are clipped.
struct PixelRange {
  static constexpr int64_t most = 65535;

  int64_t black = 0, white = most;

  bool operator==(const PixelRange&) const = default;
};

/// How image files are read. What is left out follows any saved weights. Failing that, images are stretched,
/// and the range is that which the 16-bit files use.
struct ImageOptions {
  std::optional<Resizing> resize{};
  std::optional<PixelRange> pixel_range{};

  /// These two throw InputError for a value that is damaged or out of range.
  void validate() const;
  static ImageOptions from_json(const std::string& text);
  std::string to_json() const;
};

}  // namespace plumb
