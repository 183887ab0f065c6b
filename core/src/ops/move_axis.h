#pragma once

#include <numeric>

#include "plumb/core/functions.h"

namespace plumb {

/// Puts one axis in another place, and keeps the order of the rest.
inline Tensor move_axis(const Tensor& x, int from, int to) {
  const Shape& shape = x.shape();
  if (shape.resolve(from) == shape.resolve(to)) return x;
  std::vector<int> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + shape.resolve(from));
  axes.insert(axes.begin() + shape.resolve(to), shape.resolve(from));
  return permute(x, axes);
}

}  // namespace plumb
