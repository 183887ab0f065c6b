#include "images/streamed_images.h"

#include <algorithm>
#include <atomic>
#include <fmt/format.h>
#include <future>
#include <mutex>

#include "images/image_batcher.h"

namespace plumb {
namespace {

class StreamedImages final : public Dataset {
 public:
  StreamedImages(ImageSource source, const DataOptions& options)
      : source_(std::move(source)), threads_(options.threads), batcher_(source_.shape, options) {}

  int64_t size() const override { return source_.count; }
  Batch make_batch(int64_t rows) const override { return batcher_.make_batch(rows, !source_.labels.empty()); }

  void prefetch(std::span<const int64_t> indices) const override { prepare(indices, {}); }

  void prepare(std::span<const int64_t> indices, std::span<const uint64_t> keys) const override {
    const std::scoped_lock lock(mutex_);
    start_making(indices, keys);
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
              const Batch& batch) const override {
    const std::scoped_lock lock(mutex_);
    if (!making_.valid() || !std::ranges::equal(indices, indices_) || !std::ranges::equal(keys, keys_))
      start_making(indices, keys);
    making_.get();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      batcher_.fill(batch, row, &pixels_[row * source_.shape.count()], keys);
      if (!source_.labels.empty()) batch.target.data<int64_t>()[row] = source_.labels[indices[row]];
    }
  }

 private:
  void start_making(std::span<const int64_t> indices, std::span<const uint64_t> keys) const {
    if (making_.valid()) making_.wait();
    indices_.assign(indices.begin(), indices.end());
    keys_.assign(keys.begin(), keys.end());
    making_ = std::async(std::launch::async, [this] {
      const size_t values = source_.shape.count();
      pixels_.resize(indices_.size() * values);
      const std::vector<std::string> errors = for_each_image(indices_.size(), threads_, [&](size_t row) {
        const std::span<uint8_t> image = std::span(pixels_).subspan(row * values, values);
        source_.write(indices_[row], keys_.empty() ? std::nullopt : std::optional(keys_[row]), image);
        batcher_.arrange(image);
      });
      if (!errors.empty()) throw InputError(fmt::format("{}", fmt::join(errors, "\n")));
    });
  }

  ImageSource source_;
  int threads_;
  ImageBatcher batcher_;
  mutable std::mutex mutex_;
  mutable std::vector<int64_t> indices_;
  mutable std::vector<uint64_t> keys_;
  mutable std::vector<uint8_t> pixels_;
  /// Last, so that its destructor waits for the threads while the rest is still there.
  mutable std::future<void> making_;
};

}  // namespace

std::vector<std::string> for_each_image(size_t count, int threads, const std::function<void(size_t)>& work) {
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

std::shared_ptr<const Dataset> stream_from(ImageSource source, const DataOptions& options) {
  return std::make_shared<StreamedImages>(std::move(source), options);
}

}  // namespace plumb
