#pragma once

#include "plumb/core/graph.h"

namespace plumb {

/// How the operands of an ops::AlongAxis lie. Being dense and in one order, each is [outer, length, inner],
/// with a length of its own. A line is all the values at one outer and inner place.
struct Lines {
  static Lines of(const Node& node, int axis) {
    const Shape& result = node.outputs[0].shape;
    Lines lines{.count = result.count() / result[axis]};
    for (const std::vector<Value>* values : {&node.inputs, &node.outputs}) {
      for (const Value& value : *values) {
        if (value.shape.rank() == result.rank() && value.shape[axis] > 1) lines.inner = value.strides()[axis];
      }
    }
    return lines;
  }

  int64_t count;
  /// Also the distance between neighbours on a line.
  int64_t inner = 1;
};

}  // namespace plumb
