#include "cuda/walks.h"

#include <algorithm>

namespace plumb::cuda {

Walk walk_of(const Shape& shape, const Shape::Index& order, const Shape::Index& strides) {
  std::vector<int> moving;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1) moving.push_back(axis);
  }
  std::ranges::sort(moving, {}, [&](int axis) { return order[axis]; });

  Walk walk;
  for (const int axis : moving) {
    Walk::Axis& last = walk.axes[walk.rank - 1];
    if (last.size.value() == 1) {
      last = {Divisor(shape[axis]), strides[axis]};
    } else if (last.size.value() * last.stride == strides[axis]) {
      last.size = Divisor(last.size.value() * shape[axis]);
    } else {
      walk.axes[walk.rank++] = {Divisor(shape[axis]), strides[axis]};
    }
  }
  return walk;
}

bool moves_in_packs(const Walk& walk, int64_t width) {
  return walk.axes[0].stride == 1 && walk.axes[0].size.value() % width == 0 &&
         std::ranges::all_of(std::span(walk.axes).subspan(1),
                             [&](const Walk::Axis& axis) { return axis.stride % width == 0; });
}

}  // namespace plumb::cuda
