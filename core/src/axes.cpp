#include "axes.h"

#include <algorithm>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {

int axis_of(std::string_view function, const Tensor& x, int axis) {
  require(x.defined(), "{}: the tensor is undefined", function);
  const int rank = x.shape().rank();
  require(axis >= -rank && axis < rank, "{}({}): there is no axis {}", function, x.type().text(), axis);
  return x.shape().resolve(axis);
}

ReducedAxes::ReducedAxes(std::string_view function, const Tensor& x, const std::vector<int>& listed)
    : shape_(x.shape()) {
  require(x.defined(), "{}: the tensor is undefined", function);
  std::vector<bool> is_reduced(shape_.rank(), listed.empty());
  for (const int axis : listed) is_reduced[axis_of(function, x, axis)] = true;
  for (int axis = 0; axis < shape_.rank(); ++axis) (is_reduced[axis] ? reduced_ : kept_).push_back(axis);
}

Shape ReducedAxes::result(bool keep_axes) const {
  std::vector<int64_t> sizes;
  if (keep_axes) {
    sizes.assign(shape_.rank(), 1);
    for (const int axis : kept_) sizes[axis] = shape_[axis];
  } else {
    for (const int axis : kept_) sizes.push_back(shape_[axis]);
  }
  return Shape(sizes);
}

Tensor ReducedAxes::merge(const Tensor& x) const {
  if (reduced_.size() == 1) return x;
  std::vector<int> order = kept_;
  order.insert(order.end(), reduced_.begin(), reduced_.end());
  const Shape kept = result(false);
  std::vector<int64_t> sizes(kept.begin(), kept.end());
  sizes.push_back(terms());
  return reshape(std::ranges::is_sorted(order) ? x : permute(x, order), Shape(sizes));
}

Tensor ReducedAxes::restore(const Tensor& merged, bool keep_axes) const {
  const Shape shape = result(keep_axes);
  return merged.shape() == shape ? merged : reshape(merged, shape);
}

}  // namespace plumb
