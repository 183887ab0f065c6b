#pragma once

#include "plumb/core/graph.h"

// What the devices' kernels for ops/indexing.h share.

namespace plumb {

/// Of an index, along the axes of the values that it picks or places.
inline Shape::Index strides_of_index(const Value& index, int axis) {
  if (index.shape.rank() > 1) return index.strides();
  Shape::Index strides{};
  strides[axis] = index.strides()[0];
  return strides;
}

/// Where the values of ops::Flip's result are in its operand.
struct Mirrored {
  Mirrored(const Value& x, const std::vector<int>& axes) : strides(x.strides()) {
    for (const int axis : axes) {
      first += (x.shape[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
  }

  Shape::Index strides;
  int64_t first = 0;
};

}  // namespace plumb
