#pragma once

#include <vector>

#include "plumb/core/ops/movement.h"

namespace plumb {

/// The gradient of one value, as its readers' parts come in.
class GradientSum {
 public:
  void add(const Tensor& part);
  /// That of a slice of the value. Slices are joined, since padding each to the whole would be quadratic.
  void add(const ops::Slice& slice, const Tensor& part) { slices_.push_back({slice, part}); }
  /// Undefined if nothing was added.
  Tensor total(const TensorType& whole);

 private:
  struct Piece {
    ops::Slice slice;
    Tensor values;
  };

  Tensor sum_;
  std::vector<Piece> slices_;
};

}  // namespace plumb
