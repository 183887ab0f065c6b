#include "images/image_files.h"

#include <algorithm>
#include <atomic>
#include <fmt/format.h>
#include <future>
#include <mutex>

#include "images/image_batcher.h"
#include "images/image_set.h"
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

/// Calls `work` with each number below `count`. Returns the messages of its InputErrors, in that order.
std::vector<std::string> for_each_file(size_t count, int threads, const std::function<void(size_t)>& work) {
  std::vector<std::string> errors(count);
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (const InputError& error) {
        errors[index] = error.what();
      }
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(std::max(threads, 1), count))
    helpers.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
  std::erase(errors, "");
  return errors;
}

/// Into `pixels` in PyTorch's order, or, if that is empty, only to fill `found`.
void decode_files(const std::vector<std::string>& paths, const ImageReading& reading, int threads,
                  std::span<uint8_t> pixels, Findings& found) {
  const size_t values = reading.shape.count();
  std::vector<uint8_t> ends_early(paths.size());
  std::atomic<int64_t> lost_on_white = 0;
  const auto decode = [&](size_t index) {
    const std::string bytes = read_image_file(paths[index]);
    Bitmap image = naming(paths[index], [&] { return decode_image(bytes, reading.range); });
    ends_early[index] = image.ends_early ? 1 : 0;
    const uint8_t ground = reading.always_over_white ? white_ground : ground_for(image);
    if (ground != white_ground) ++lost_on_white;
    if (!pixels.empty()) fit_image(std::move(image), ground, reading, pixels.subspan(index * values, values));
  };
  std::ranges::move(for_each_file(paths.size(), threads, decode), std::back_inserter(found.unreadable));
  found.lost_on_white += lost_on_white;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (ends_early[index] != 0) found.end_early.push_back(paths[index]);
  }
}

class StreamedImages final : public Dataset {
 public:
  StreamedImages(LabelledFiles files, const ImageReading& reading, const DataOptions& options)
      : files_(std::move(files)),
        reading_(reading),
        threads_(options.threads),
        batcher_(reading.shape, options) {}

  int64_t size() const override { return files_.size(); }
  Batch make_batch(int64_t rows) const override { return batcher_.make_batch(rows, !files_.labels.empty()); }

  void prefetch(std::span<const int64_t> indices) const override {
    const std::scoped_lock lock(mutex_);
    start_decoding(indices);
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
              const Batch& batch) const override {
    const std::scoped_lock lock(mutex_);
    if (!decoding_.valid() || !std::ranges::equal(indices, indices_)) start_decoding(indices);
    decoding_.get();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      batcher_.fill(batch, row, &pixels_[row * reading_.shape.count()], keys);
      if (!files_.labels.empty()) batch.target.data<int64_t>()[row] = files_.labels[indices[row]];
    }
  }

 private:
  void start_decoding(std::span<const int64_t> indices) const {
    if (decoding_.valid()) decoding_.wait();
    indices_.assign(indices.begin(), indices.end());
    decoding_ = std::async(std::launch::async, [this] {
      pixels_.resize(indices_.size() * reading_.shape.count());
      Findings found;
      decode_files(select_rows(files_.paths, indices_), reading_, threads_, pixels_, found);
      found.require_readable();
      batcher_.arrange(pixels_);
    });
  }

  LabelledFiles files_;
  ImageReading reading_;
  int threads_;
  ImageBatcher batcher_;
  mutable std::mutex mutex_;
  mutable std::vector<int64_t> indices_;
  mutable std::vector<uint8_t> pixels_;
  /// Last, so that its destructor waits for the threads while the rest is still there.
  mutable std::future<void> decoding_;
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
  for_each_file(paths.size(), threads, [&](size_t index) {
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
  Images images{reading.shape, std::vector<uint8_t>(files.size() * reading.shape.count()), files.labels};
  decode_files(files.paths, reading, options.threads, images.pixels, found);
  return make_image_set(std::move(images), options);
}

std::shared_ptr<const Dataset> stream_images(const LabelledFiles& files, const ImageReading& reading,
                                             const DataOptions& options, Findings& found) {
  decode_files(files.paths, reading, options.threads, {}, found);
  return std::make_shared<StreamedImages>(files, reading, options);
}

}  // namespace plumb
