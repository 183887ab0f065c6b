#pragma once

#include "plumb/core/ops/along_axis.h"

namespace plumb::ops {

/// (x) -> (values, int64 places): the first `count` of each line once it is sorted. Equal values keep their
/// order. It takes every element type.
struct Ranking : AlongAxis {
  int64_t count;
  bool largest_first;
  bool nan_first;
  /// Whether all the values that equal the first share its gradient. Only for a count of 1.
  bool ties_share = false;

  /// Null for another op.
  static const Ranking* of(const Op& op);

  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
  /// Not `move`, which may round the values before they are compared.
  static Rounding rounding() { return Rounding::promote; }
};

// They differ only in the name that plans and errors show.
struct Max : Ranking {
  static constexpr std::string_view name = "max";
};
struct Min : Ranking {
  static constexpr std::string_view name = "min";
};
struct TopK : Ranking {
  static constexpr std::string_view name = "topk";
};

}  // namespace plumb::ops
