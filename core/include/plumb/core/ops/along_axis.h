#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// What the ops share that take each line of values along one axis by itself. Their operands and results have
/// the same sizes on the other axes.
struct AlongAxis {
  /// Not negative.
  int axis;

  std::string attributes() const { return "axis " + std::to_string(axis); }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  bool runs_along(int /*input*/, int along, const Types& /*in*/) const { return along == axis; }
};

}  // namespace plumb::ops
