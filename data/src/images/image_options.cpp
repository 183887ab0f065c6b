#include "plumb/data/image_options.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "plumb/core/error.h"

namespace plumb {

void ResizedCrop::validate() const {
  if (!(scale[0] > 0 && scale[0] <= scale[1] && scale[1] <= 1)) {
    throw InputError(
        fmt::format(R"("resized_crop": "scale" must be [least, most], above 0 and up to 1, not [{}, {}])",
                    scale[0], scale[1]));
  }
  if (!(ratio[0] > 0 && ratio[0] <= ratio[1] && std::isfinite(ratio[1]))) {
    throw InputError(fmt::format(R"("resized_crop": "ratio" must be [least, most], above 0, not [{}, {}])",
                                 ratio[0], ratio[1]));
  }
}

void ImageOptions::validate() const {
  if (const double crop = resize ? resize->crop.value_or(1) : 1;
      !(crop >= Resizing::least_crop && crop <= 1)) {
    throw InputError(fmt::format(R"("resize": "crop" is the share that is kept, from {} to 1, not {})",
                                 Resizing::least_crop, crop));
  }
  const auto [black, white] = pixel_range.value_or(PixelRange());
  if (black < 0 || black >= white || white > PixelRange::most) {
    throw InputError(
        fmt::format(R"("pixel_range" must be [black, white], rising within 0 to {}, not [{}, {}])",
                    PixelRange::most, black, white));
  }
}

ImageOptions ImageOptions::from_json(const std::string& text) {
  constexpr const char* damage = "the weights' plumb_images is damaged";
  ImageOptions options;
  try {
    const auto saved = nlohmann::json::parse(text).get<nlohmann::json::object_t>();
    if (saved.contains("resize")) {
      const nlohmann::json& resize = saved.at("resize");
      const auto& names = Resizing::filter_names;
      const auto* name = std::ranges::find(names, resize.at("filter").get<std::string>());
      if (name == names.end()) throw InputError(damage);
      options.resize = Resizing{static_cast<Resizing::Filter>(name - names.begin())};
      if (resize.contains("crop")) options.resize->crop = resize.at("crop").get<double>();
    }
    if (saved.contains("pixel_range")) {
      const nlohmann::json& range = saved.at("pixel_range");
      if (!range.at(0).is_number_integer() || !range.at(1).is_number_integer()) throw InputError(damage);
      options.pixel_range = PixelRange{range[0], range[1]};
    }
  } catch (const nlohmann::json::exception&) {
    throw InputError(damage);
  }
  options.validate();
  return options;
}

std::string ImageOptions::to_json() const {
  auto saved = nlohmann::json::object();
  if (resize) saved["resize"]["filter"] = Resizing::filter_names[static_cast<size_t>(resize->filter)];
  if (resize && resize->crop) saved["resize"]["crop"] = *resize->crop;
  if (pixel_range) saved["pixel_range"] = {pixel_range->black, pixel_range->white};
  return saved.dump();
}

}  // namespace plumb
