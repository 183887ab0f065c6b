#include "images/image_files.h"

#include <algorithm>
#include <atomic>
#include <fmt/format.h>
#include <mutex>

#include "images/image_set.h"
#include "images/resized_crop.h"
#include "images/streamed_images.h"
#include "plumb/core/files.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t max_file_bytes = uintmax_t{1} << 30;

/// Empty if it cannot be read.
std::string start_of(const fs::path& path) {
  std::error_code unreadable;
  if (!fs::is_regular_file(path, unreadable)) return {};
  std::string start(image_start_bytes, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return start;
}

std::string read_image_file(const fs::path& path) {
  std::error_code unreadable;
  if (fs::file_size(path, unreadable) > max_file_bytes && !unreadable)
    reject(path, "an image file may have 1 GiB at most");
  return read_file(path);
}

Bitmap decode_file(const std::string& path, const ImageReading& reading) {
  const std::string bytes = read_image_file(path);
  return naming(path, [&] { return decode_image(bytes, reading.range); });
}

uint8_t ground_in(const ImageReading& reading, const Bitmap& image) {
  return reading.always_over_white ? white_ground : ground_for(image);
}

void fit_image(Bitmap shown, const ImageReading& reading, std::span<uint8_t> out) {
  write_planes(resized(std::move(shown), reading.shape[2], reading.shape[1], reading.resize), out);
}

/// Fills `found`, and hands each image as it is shown to any `take`, on several threads.
void decode_files(const std::vector<std::string>& paths, const ImageReading& reading, int threads,
                  Findings& found, const std::function<void(size_t, Bitmap)>& take) {
  std::vector<uint8_t> ends_early(paths.size());
  std::atomic<int64_t> lost_on_white = 0;
  const auto decode = [&](size_t index) {
    Bitmap image = decode_file(paths[index], reading);
    ends_early[index] = image.ends_early ? 1 : 0;
    const uint8_t ground = ground_in(reading, image);
    if (ground != white_ground) ++lost_on_white;
    if (take) take(index, as_shown(std::move(image), ground, reading.shape[0]));
  };
  std::ranges::move(for_each_image(paths.size(), threads, decode), std::back_inserter(found.unreadable));
  found.lost_on_white += lost_on_white;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (ends_early[index] != 0) found.end_early.push_back(paths[index]);
  }
}

/// ImageSource::write for files.
struct FileImages {
  void operator()(int64_t index, std::optional<uint64_t> key, std::span<uint8_t> out) const {
    const bool is_held = !held.empty() && !held[index].pixels.empty();
    Bitmap read;
    if (!is_held) {
      read = decode_file(paths[index], reading);
      const uint8_t ground = ground_in(reading, read);
      read = as_shown(std::move(read), ground, reading.shape[0]);
    }
    if (crop && key) {
      write_planes(
          resized_crop(is_held ? held[index] : read, *crop, *key, reading.shape[2], reading.shape[1]), out);
    } else {
      fit_image(is_held ? Bitmap(held[index]) : std::move(read), reading, out);
    }
  }

  std::vector<std::string> paths;
  ImageReading reading;
  std::optional<ResizedCrop> crop;
  /// As they are shown, at their own size. Those with no pixels are read from their files.
  std::vector<Bitmap> held{};
};

}  // namespace

bool has_png_or_jpeg_name(const fs::path& file) {
  return std::ranges::count(std::array{".png", ".jpg", ".jpeg", ".jfif"}, extension_of(file)) > 0;
}

bool is_image_file(const fs::path& file) {
  return has_png_or_jpeg_name(file) ||
         std::ranges::count(std::array{".gif", ".bmp", ".webp"}, extension_of(file)) > 0 ||
         starts_as_image(start_of(file));
}

void add_images(Fingerprint& fingerprint, const LabelledFiles& files) {
  // A PNG file ends with a checksum of its pixels, and an edit shifts the last bits of a compressed file.
  constexpr int64_t most_opened = 10'000, last_bytes = 4096;
  fingerprint.add(files.labels);
  for (int64_t index = 0; index < files.size(); ++index) {
    const auto bytes = static_cast<int64_t>(fs::file_size(files.paths[index]));
    fingerprint.add(bytes);
    if (index % ceil_div(files.size(), most_opened) != 0) continue;
    std::string end(std::min(bytes, last_bytes), '\0');
    open_file(files.paths[index]).seekg(bytes - std::ssize(end)).read(end.data(), std::ssize(end));
    fingerprint.add(end);
  }
}

ValuesByFile values_in_images(const std::vector<std::string>& paths, int threads) {
  ValuesByFile all;
  std::mutex mutex;
  // A damaged file is named when it is decoded.
  for_each_image(paths.size(), threads, [&](size_t index) {
    if (!is_16_bit_png(start_of(paths[index]))) return;
    const std::optional<PixelRange> own = values_in_png(read_image_file(paths[index]));
    const std::scoped_lock lock(mutex);
    if (own) all.emplace(paths[index], *own);
  });
  return all;
}

void Findings::require_readable() const {
  if (unreadable.size() == 1) throw InputError(unreadable[0]);
  if (unreadable.empty()) return;
  throw InputError(fmt::format("{} image files cannot be read; mend or remove them:\n{}", unreadable.size(),
                               fmt::join(unreadable, "\n")));
}

std::shared_ptr<const Dataset> hold_images(const LabelledFiles& files, const ImageReading& reading,
                                           const DataOptions& options, Findings& found) {
  const size_t values = reading.shape.count();
  Images images{reading.shape, std::vector<uint8_t>(files.size() * values), files.labels};
  decode_files(files.paths, reading, options.threads, found, [&](size_t index, Bitmap shown) {
    fit_image(std::move(shown), reading, std::span(images.pixels).subspan(index * values, values));
  });
  return make_image_set(std::move(images), options);
}

std::shared_ptr<const Dataset> stream_images(const LabelledFiles& files, const ImageReading& reading,
                                             const DataOptions& options, int64_t room, Findings& found) {
  FileImages images{files.paths, reading, options.augmentation.resized_crop};
  std::mutex mutex;
  std::function<void(size_t, Bitmap)> hold;
  if (room > 0) {
    images.held.resize(files.size());
    hold = [&](size_t index, Bitmap shown) {
      shown.pixels.shrink_to_fit();
      const std::scoped_lock lock(mutex);
      if (std::ssize(shown.pixels) > room) return;
      room -= std::ssize(shown.pixels);
      images.held[index] = std::move(shown);
    };
  }
  decode_files(files.paths, reading, options.threads, found, hold);
  found.streamed += files.size() - std::ranges::count_if(images.held, [](const Bitmap& image) {
                      return !image.pixels.empty();
                    });
  return stream_from({reading.shape, files.size(), files.labels, std::move(images)}, options);
}

}  // namespace plumb
