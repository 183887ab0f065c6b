#pragma once

#include "plumb/data/dataset.h"
#include "table/features.h"

namespace plumb {

/// Overlapping windows of one series, which is held once. The target is feature 0 of the step after a window.
class WindowSet final : public Dataset {
 public:
  /// `ends` has the step after each window.
  WindowSet(std::shared_ptr<const Matrix> series, const SampleFormat& format, std::span<const int64_t> ends,
            bool has_targets)
      : series_(std::move(series)),
        format_(format),
        ends_(ends.begin(), ends.end()),
        has_targets_(has_targets) {}

  int64_t size() const override { return std::ssize(ends_); }

  Batch make_batch(int64_t rows) const override {
    return {.input = Tensor::empty(format_.input_type(rows)),
            .target = has_targets_ ? Tensor::empty(format_.target_type(rows)) : Tensor()};
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/,
              const Batch& batch) const override {
    const int64_t values = format_.input.count();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      const float* end = series_->values.data() + ends_[indices[row]] * series_->width;
      std::copy(end - values, end, &batch.input.data()[row * values]);
      if (has_targets_) batch.target.data()[row] = *end;
    }
  }

 private:
  std::shared_ptr<const Matrix> series_;
  SampleFormat format_;
  std::vector<int64_t> ends_;
  bool has_targets_;
};

}  // namespace plumb
