#pragma once

#include <string_view>
#include <vector>

#include "plumb/core/tensor.h"

namespace plumb {

/// Counted from the front. If `x` has no such axis, the InputError names the function.
int axis_of(std::string_view function, const Tensor& x, int axis);

/// The axes that a function reduces: those that were listed, or all if none were.
class ReducedAxes {
 public:
  ReducedAxes(std::string_view function, const Tensor& x, const std::vector<int>& listed);

  /// How many values go into each result.
  int64_t terms() const { return shape_.count() / result(true).count(); }
  Shape result(bool keep_axes) const;

  /// The tensor with these axes made into one, which is merged_axis().
  Tensor merge(const Tensor& x) const;
  int merged_axis() const { return static_cast<int>(reduced_.size() == 1 ? reduced_[0] : kept_.size()); }
  /// A result that has size 1 on the merged axis, in the shape that the caller asked for.
  Tensor restore(const Tensor& merged, bool keep_axes) const;

 private:
  Shape shape_;
  std::vector<int> kept_, reduced_;
};

}  // namespace plumb
