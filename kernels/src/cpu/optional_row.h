#pragma once

#include <algorithm>

#include "workspace.h"

namespace plumb::cpu {

/// An input with a value for each column. If it was left out, a row of one value stands in for it.
class OptionalRow {
 public:
  OptionalRow(const Node& node, size_t input, int64_t columns, float otherwise, Workspace& workspace)
      : input_(input),
        missing_(node.inputs[input].present() ? 0 : columns),
        otherwise_(otherwise),
        stand_in_(workspace.add(missing_)) {}

  /// Call it once in a run, before the threads start.
  float* operator()(const Operands& at) const {
    if (missing_ == 0) return at.in(input_);
    std::fill_n(stand_in_.at(at), missing_, otherwise_);
    return stand_in_.at(at);
  }

 private:
  size_t input_;
  int64_t missing_;
  float otherwise_;
  Scratch<float> stand_in_;
};

}  // namespace plumb::cpu
