#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (int32 or int64 x) -> the same numbers as float32, which is exact up to 2^24, or as int64
struct Convert {
  DType to;
  /// If positive, x is int64 classes that must be below this.
  int64_t classes = 0;

  static constexpr std::string_view name = "convert";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out) { out = in; }
  static Tensors gradient(const Backward& /*backward*/) { return {Tensor()}; }
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::same_order; }
  InputRule input(int /*index*/, const Types& /*in*/) const {
    return classes > 0 ? InputRule::indices(classes, "one_hot's class") : InputRule::counter();
  }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
