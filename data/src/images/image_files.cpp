#include "images/image_files.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <numeric>
#include <thread>

#include "images/bitmap.h"
#include "images/image_batcher.h"
#include "images/image_set.h"
#include "plumb/core/files.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t max_file_bytes = uintmax_t{1} << 30;

void decode_file(const fs::path& path, const Shape& shape, std::span<uint8_t> out) {
  std::error_code unreadable;
  if (fs::file_size(path, unreadable) > max_file_bytes && !unreadable)
    reject(path, "an image file may have 1 GiB at most");
  const std::string bytes = read_file(path);
  naming(path, [&] { decode_image(bytes, shape, out); });
}

/// In PyTorch's order. Of several damaged files, the first is named, however many threads there are.
void decode_files(const LabelledFiles& files, std::span<const int64_t> indices, const Shape& shape,
                  int threads, std::vector<uint8_t>& pixels) {
  const size_t values = shape.count();
  pixels.resize(indices.size() * values);
  std::vector<std::exception_ptr> errors(indices.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t row = next++; row < indices.size(); row = next++) {
      try {
        decode_file(files.paths[indices[row]], shape, std::span(pixels).subspan(row * values, values));
      } catch (...) {
        errors[row] = std::current_exception();
        next = indices.size();
      }
    }
  };
  {
    std::vector<std::jthread> workers;
    for (int64_t count = 1; count < std::min<int64_t>(threads, std::ssize(indices)); ++count)
      workers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

class StreamedImages final : public Dataset {
 public:
  StreamedImages(LabelledFiles files, const Shape& shape, const DataOptions& options)
      : files_(std::move(files)), shape_(shape), threads_(options.threads), batcher_(shape, options) {}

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
      batcher_.fill(batch, row, &pixels_[row * shape_.count()], keys);
      if (!files_.labels.empty()) batch.target.data<int64_t>()[row] = files_.labels[indices[row]];
    }
  }

 private:
  void start_decoding(std::span<const int64_t> indices) const {
    if (decoding_.valid()) decoding_.wait();
    indices_.assign(indices.begin(), indices.end());
    decoding_ = std::async(std::launch::async, [this] {
      decode_files(files_, indices_, shape_, threads_, pixels_);
      batcher_.arrange(pixels_);
    });
  }

  LabelledFiles files_;
  Shape shape_;
  int threads_;
  ImageBatcher batcher_;
  mutable std::mutex mutex_;
  mutable std::vector<int64_t> indices_;
  mutable std::vector<uint8_t> pixels_;
  /// Last, so that its destructor waits for the threads while the rest is still there.
  mutable std::future<void> decoding_;
};

}  // namespace

void add_images(Fingerprint& fingerprint, const LabelledFiles& files) {
  // A PNG file ends with a checksum of its pixels, and an edit shifts the last bits of a JPEG file.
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

std::shared_ptr<const Dataset> hold_images(LabelledFiles files, const Shape& shape,
                                           const DataOptions& options) {
  std::vector<int64_t> all(files.size());
  std::iota(all.begin(), all.end(), 0);
  Images images{.shape = shape};
  decode_files(files, all, shape, options.threads, images.pixels);
  images.labels = std::move(files.labels);
  return make_image_set(std::move(images), options);
}

std::shared_ptr<const Dataset> stream_images(LabelledFiles files, const Shape& shape,
                                             const DataOptions& options) {
  return std::make_shared<StreamedImages>(std::move(files), shape, options);
}

}  // namespace plumb
