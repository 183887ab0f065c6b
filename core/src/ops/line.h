#pragma once

#include "indexing.h"
#include "plumb/core/op.h"

namespace plumb {

/// For references: the values of an array that lie along an axis, from `start` on.
class Line {
 public:
  Line(Array& array, int axis, const Shape::Index& start)
      : first_(array.values.data() + offset_of(start, array.strides)),
        stride_(array.strides[axis]),
        size_(array.shape[axis]) {}

  int64_t size() const { return size_; }
  double& operator[](int64_t place) const { return first_[place * stride_]; }

 private:
  double* first_;
  int64_t stride_, size_;
};

/// Calls visit(a Line of each array) for every line. The arrays differ in size only along the axis.
template <class Visit, class... More>
void for_each_line(int axis, const Visit& visit, Array& array, More&... more) {
  for_each_index(array.shape.with(axis, 1), [&](const Shape::Index& start) {
    visit(Line(array, axis, start), Line(more, axis, start)...);
  });
}

}  // namespace plumb
