#include <algorithm>
#include <cmath>
#include <fmt/format.h>

#include "images/image_files.h"
#include "images/image_set.h"
#include "images/pixel_range.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// [channels, height, width]. A flat input is taken to be square, and no count is both grey's and RGB's.
Shape image_shape(const fs::path& path, const SampleFormat& format) {
  check_classifies_images(path, format);
  const Shape& input = format.input;
  if (input.rank() == 2) return {1, input[0], input[1]};
  for (const int64_t channels : {1, 3}) {
    if (input.rank() == 3 && input[0] == channels) return input;
    const int64_t side = std::llround(std::sqrt(input.count() / channels));
    if (input.rank() == 1 && channels * side * side == input.count()) return {channels, side, side};
  }
  reject(path,
         "it holds images, but the workload's input is {}; that must be [1 or 3, height, width], or a square "
         "image made flat",
         input.text());
}

/// What the workload states, or else what the weights were trained with.
ImageOptions stated_or_saved(const DataOptions& options, std::vector<std::string>& notices) {
  const ImageOptions saved =
      options.encoding ? options.encoding->images.value_or(ImageOptions()) : ImageOptions();
  ImageOptions chosen = options.images;
  chosen.validate();
  if (!chosen.resize) chosen.resize = saved.resize;
  if (!chosen.resize) chosen.resize.emplace();
  if (!chosen.pixel_range) chosen.pixel_range = saved.pixel_range;
  if ((saved.resize && saved.resize != chosen.resize) ||
      (saved.pixel_range && saved.pixel_range != chosen.pixel_range)) {
    notices.push_back(
        "the workload's reading of images replaces the one that the weights were trained with, " +
        saved.to_json());
  }
  return chosen;
}

std::string reading_text(const ImageReading& reading, bool has_range, const Findings& found) {
  const Resizing& resize = reading.resize;
  std::string text = fmt::format("images are {} {} x {} ({}{})",
                                 resize.crop ? "scaled and cropped to" : "stretched to", reading.shape[2],
                                 reading.shape[1], Resizing::filter_names[static_cast<size_t>(resize.filter)],
                                 resize.crop ? fmt::format(", the central {}", *resize.crop) : "");
  if (!reading.range) {
    text += "; the weights know no 16-bit files, so each is scaled from the 8, 12 or 16 bits that it needs";
  } else if (has_range) {
    text +=
        fmt::format("; in 16-bit files {} is black and {} white", reading.range->black, reading.range->white);
  }
  if (found.lost_on_white > 0) {
    text += fmt::format("; what is transparent is black or grey in the {} that white would hide",
                        found.lost_on_white);
  }
  return text;
}

}  // namespace

Data load_images(const fs::path& path, const DataOptions& options) {
  ImageReading reading{image_shape(path, options.format)};
  Data data{.format = options.format};
  // Version 1 stretched every image, showed it over white, took all 16 bits, and knew two formats.
  const std::optional<Encoding>& saved = options.encoding;
  const bool as_version_1 = saved && saved->version == 1 && !saved->classes.empty() && !saved->images;
  const SampleKind kind = as_version_1 && !options.test_only
                              ? SampleKind{has_png_or_jpeg_name, "images", "PNG and JPEG"}
                              : SampleKind{is_image_file, "images", "PNG, JPEG, GIF, BMP and WebP"};
  Parts<LabelledFiles> parts = list_class_folders(path, kind, options, data);
  std::vector<std::string> paths;
  for (const Part part : {Part::train, Part::validation, Part::test}) {
    if (parts[part]) std::ranges::copy(parts[part]->paths, std::back_inserter(paths));
  }
  ImageOptions settled;
  if (as_version_1) {
    reading.always_over_white = true;
    data.notices.emplace_back(
        "the weights are from an earlier Plumb, so images are read as in their training: with no crop, over "
        "white, and with all 16 bits; to change that, train on from them with --weights");
  } else {
    settled = stated_or_saved(options, data.notices);
    reading.resize = settled.resize.value_or(Resizing());
    reading.range = settled.pixel_range.value_or(PixelRange());
    const ValuesByFile values =
        options.images.pixel_range ? ValuesByFile() : values_in_images(paths, options.threads);
    if (!values.empty()) {
      reading.range = settled.pixel_range =
          choose_range(path, values, settled.pixel_range, options.test_only, data.notices);
    }
    data.encoding.images = settled;
  }

  // Half of the free memory is left to the model.
  const int64_t room = std::min(options.image_memory, options.memory / 2);
  // A resized crop needs the training images at their own size. They get the room that the others leave.
  const bool crops = options.augmentation.resized_crop && parts.train;
  const int64_t resized_images = std::ssize(paths) - (crops ? parts.train->size() : 0);
  const bool streamed = resized_images > room / reading.shape.count();
  const int64_t room_to_crop = streamed ? room : room - resized_images * reading.shape.count();
  DataOptions uncropped = options;
  uncropped.augmentation.resized_crop.reset();
  Findings found;
  const auto make = [&](const LabelledFiles& files, Fingerprint& fingerprint) {
    // The training part is made first.
    auto set = crops && !data.train ? stream_images(files, reading, options, room_to_crop, found)
               : streamed           ? stream_images(files, reading, uncropped, /*room=*/0, found)
                                    : hold_images(files, reading, uncropped, found);
    if (found.unreadable.empty()) add_images(fingerprint, files);
    // The same files are other data if they are read otherwise than in version 1.
    if (reading.resize != Resizing() || reading.range != PixelRange()) fingerprint.add(settled.to_json());
    if (found.lost_on_white > 0) fingerprint.add(found.lost_on_white);
    return set;
  };
  make_sets(std::move(parts), make, data);
  found.require_readable();
  if (found.streamed > 0) {
    data.notices.push_back(fmt::format(
        "the images would take more than {} MiB, so {} are read again for each batch; see --image-memory",
        room >> 20,
        found.streamed == std::ssize(paths) ? "they" : fmt::format("{} of them", found.streamed)));
  }
  data.description.push_back("  " + reading_text(reading, settled.pixel_range.has_value(), found));
  if (const std::vector<std::string>& files = found.end_early; !files.empty()) {
    data.notices.push_back(
        fmt::format("the last pixels are missing, and filled in as by Pillow, in {}{}", files[0],
                    files.size() > 1 ? fmt::format(" and {} more", files.size() - 1) : ""));
  }
  return data;
}

}  // namespace plumb
