#pragma once

#include "plumb/core/ops/along_axis.h"

namespace plumb::ops {

/// (x) -> running sums, which are int64 unless `x` is floating-point.
struct CumSum : AlongAxis {
  bool from_the_end = false;

  static constexpr std::string_view name = "cumsum";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const { return AlongAxis::attributes() + (from_the_end ? ", from the end" : ""); }
  static Rounding rounding() { return Rounding::widen; }
};

/// (integers) -> int64, with size 1 on the axis. SumTo is for floating-point values.
struct IntegerSum : AlongAxis {
  static constexpr std::string_view name = "integer_sum";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static Rounding rounding() { return Rounding::none; }
};

}  // namespace plumb::ops
