#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "plumb/core/shape.h"

namespace plumb::cpu {

/// Walks N arrays over the same indices, in the first one's memory order and in runs as long as all allow.
template <size_t N>
class Strided {
 public:
  /// One number for each array, in values.
  using Offsets = std::array<int64_t, N>;

  struct Axis {
    int64_t size = 1;
    Offsets strides{};

    bool is_continued_by(const Axis& outer) const {
      return std::ranges::equal(strides, outer.strides, [&](int64_t a, int64_t b) { return a * size == b; });
    }
  };

  Strided(const Shape& shape, const std::array<Shape::Index, N>& strides) : count_(shape.count()) {
    std::vector<Axis> moving;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      moving.push_back({.size = shape[axis]});
      for (size_t array = 0; array < N; ++array) moving.back().strides[array] = strides[array][axis];
    }
    std::ranges::sort(moving, {}, [](const Axis& axis) { return axis.strides[0]; });
    for (const Axis& axis : moving) {
      if (rank_ > 0 && axes_[rank_ - 1].is_continued_by(axis)) {
        axes_[rank_ - 1].size *= axis.size;
      } else {
        axes_[rank_++] = axis;
      }
    }
  }

  int64_t count() const { return count_; }
  /// The axes that are left once those that continue one another are joined, innermost first.
  int rank() const { return rank_; }
  const Axis& joined_axis(int index) const { return axes_[index]; }
  /// The distance between neighbours within a run; zeros when there is only one value.
  const Offsets& steps() const { return axes_[0].strides; }

  /// Calls body(offsets, length) for the runs that make up positions [begin, end) of the walk.
  template <class Body>
  void for_runs(int64_t begin, int64_t end, const Body& body) const {
    Shape::Index index{};
    Offsets offsets{};
    const auto advance = [&](int axis, int64_t distance) {
      index[axis] += distance;
      for (size_t array = 0; array < N; ++array) offsets[array] += distance * axes_[axis].strides[array];
    };
    int64_t rest = begin;
    for (int axis = 0; rest > 0; rest /= axes_[axis++].size) advance(axis, rest % axes_[axis].size);

    while (begin < end) {
      const int64_t length = std::min(axes_[0].size - index[0], end - begin);
      body(offsets, length);
      begin += length;
      advance(0, -index[0]);
      for (int axis = 1; axis < rank_; ++axis) {
        advance(axis, 1);
        if (index[axis] < axes_[axis].size) break;
        advance(axis, -index[axis]);
      }
    }
  }

 private:
  /// Innermost first.
  std::array<Axis, Shape::max_rank> axes_{};
  int rank_ = 0;
  int64_t count_;
};

}  // namespace plumb::cpu
