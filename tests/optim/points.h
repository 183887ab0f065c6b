#pragma once

#include <vector>

#include "plumb/data/dataset.h"

namespace plumb {

/// Points (x, 1), of class 1 where x is positive.
class Points : public Dataset {
 public:
  explicit Points(std::vector<float> xs) : xs_(std::move(xs)) {}

  /// Evenly spaced over [-1, 1].
  static std::shared_ptr<Points> spaced(int count) {
    std::vector<float> xs(count);
    for (int i = 0; i < count; ++i) xs[i] = static_cast<float>(2 * i) / static_cast<float>(count - 1) - 1;
    return std::make_shared<Points>(xs);
  }

  int64_t size() const override { return std::ssize(xs_); }

  Batch make_batch(int64_t rows) const override {
    return {Tensor::full({rows, 2}, 1), Tensor::zeros({rows}, DType::int64)};
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/,
              const Batch& batch) const override {
    for (size_t row = 0; row < indices.size(); ++row) {
      const float x = xs_[indices[row]];
      batch.input.data()[2 * row] = x;
      batch.target.data<int64_t>()[row] = x > 0 ? 1 : 0;
    }
  }

 private:
  std::vector<float> xs_;
};

}  // namespace plumb
