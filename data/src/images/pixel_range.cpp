#include "images/pixel_range.h"

#include <algorithm>
#include <bit>
#include <fmt/core.h>

#include "readers.h"

namespace plumb {
namespace {

PixelRange values_in_all(const ValuesByFile& files) {
  PixelRange all{PixelRange::most, 0};
  for (const auto& [name, own] : files)
    all = {std::min(all.black, own.black), std::max(all.white, own.white)};
  return all;
}

/// The 8, 10, 12, 14 or 16 bits that hold the values, as sensors give them. Values that fill so little of
/// that as to leave under 32 levels, as a thermal camera's do, are their own range.
PixelRange range_for(const PixelRange& values) {
  const int64_t bits = round_up(static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values.white))), 2);
  if (bits <= 8) return {0, 255};
  const PixelRange whole{0, (int64_t{1} << bits) - 1};
  return values.black < values.white && values.white - values.black < whole.white / 8 ? values : whole;
}

/// Those with a picture that four bits fewer would hold. They may be dark, or from another sensor.
std::vector<std::string> dim_files(const ValuesByFile& files, const PixelRange& range) {
  constexpr int64_t levels_of_a_picture = 32;
  std::vector<std::string> dim;
  for (const auto& [name, own] : files) {
    if (own.white <= range.white / 16 && own.white - own.black >= levels_of_a_picture) dim.push_back(name);
  }
  return dim;
}

}  // namespace

std::optional<PixelRange> choose_range(const std::filesystem::path& set, const ValuesByFile& files,
                                       const std::optional<PixelRange>& saved, bool test_only,
                                       std::vector<std::string>& notices) {
  if (test_only && !saved) return std::nullopt;
  const PixelRange values = values_in_all(files), range = saved.value_or(range_for(values));
  const auto [black, white] = range;
  if (const int64_t slack = (white - black) / 8;
      values.black < black - slack || values.white > white + slack) {
    reject(set,
           "its 16-bit images have values from {} to {}, but the weights were trained on {} to {}; say which "
           "are black and white in the workload, as in \"pixel_range\": [{}, {}]",
           values.black, values.white, black, white, black, white);
  }

  const std::vector<std::string> dim = dim_files(files, range);
  if (dim.empty()) return range;
  const std::string finding =
      fmt::format("{} of the {} 16-bit images, such as {}, stay below {} where {} is white", dim.size(),
                  files.size(), dim[0], white / 16 + 1, white);
  if (!test_only && 10 * dim.size() > files.size()) {
    reject(set,
           "ambiguous, since {}; give the workload \"pixel_range\": [{}, {}] if they are dark, or [0, {}] to "
           "clip brighter values, or save all the images with the same bits",
           finding, black, white, white / 16);
  }
  notices.push_back(finding + ", so they are nearly black");
  return range;
}

}  // namespace plumb
