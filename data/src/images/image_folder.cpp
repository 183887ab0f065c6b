#include <algorithm>
#include <cmath>
#include <fmt/format.h>

#include "images/image_files.h"
#include "images/image_set.h"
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

}  // namespace

bool is_image_file(const fs::path& file) {
  return std::ranges::count(std::array{".png", ".jpg", ".jpeg", ".jfif"}, extension_of(file)) > 0;
}

Data load_images(const fs::path& path, const DataOptions& options) {
  const Shape shape = image_shape(path, options.format);
  Data data{.format = options.format};
  Parts<LabelledFiles> parts =
      list_class_folders(path, {is_image_file, "images", "PNG and JPEG"}, options, data);

  int64_t count = 0;
  for (const Part part : {Part::train, Part::validation, Part::test})
    count += parts[part] ? parts[part]->size() : 0;
  // Half of the free memory is left to the model.
  const int64_t room = std::min(options.image_memory, options.memory / 2);
  const bool streamed = count > room / shape.count();
  if (streamed) {
    data.notices.push_back(fmt::format(
        "the images would take more than {} MiB, so they are read again for each batch; see --image-memory",
        room >> 20));
  }
  const auto make = [&](LabelledFiles files, Fingerprint& fingerprint) {
    add_images(fingerprint, files);
    return (streamed ? stream_images : hold_images)(std::move(files), shape, options);
  };
  make_sets(std::move(parts), make, data);
  return data;
}

}  // namespace plumb
