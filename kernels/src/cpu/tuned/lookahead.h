#pragma once

#include <array>

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// Shares out a few stretches of memory among a number of products, which fetch them while they compute.
class Lookahead {
 public:
  explicit Lookahead(int64_t products = 0) : products_(products) {}

  /// Does nothing for a null array.
  template <class T>
  void add(const T* array, Range range) {
    const int64_t floats = range.size() * int64_t{sizeof(T)} / int64_t{sizeof(float)};
    if (array == nullptr || floats <= 0) return;
    stretches_.at(count_++) = {reinterpret_cast<const float*>(array + range.begin), floats};
    total_ += floats;
    share_ = ceil_div(total_, std::max<int64_t>(products_ - std::ssize(stretches_), 1));
  }

  simd::Ahead take() {
    if (current_ == count_) return {};
    simd::Ahead& left = stretches_[current_];
    const simd::Ahead piece{left.data, std::min(left.count, share_)};
    left = {left.data + piece.count, left.count - piece.count};
    if (left.count == 0) ++current_;
    return piece;
  }

 private:
  std::array<simd::Ahead, 4> stretches_{};
  size_t count_ = 0, current_ = 0;
  int64_t products_, total_ = 0, share_ = 0;
};

}  // namespace plumb::cpu::tuned
