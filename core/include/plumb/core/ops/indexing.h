#pragma once

#include "plumb/core/ops/along_axis.h"

// Ops that pick or place values along an axis. They take every element type. Input 1 is the index, which is
// int64. It has the rank of the values, and a place for each, or else is a list or a scalar, with a place for
// each whole slice.

namespace plumb::ops {

/// (x, index) -> y
struct Gathering : AlongAxis {
  /// Null for another op.
  static const Gathering* of(const Op& op);

  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  /// Not `move`, which may cast all of `x` for the few values that are read.
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::strided; }
  InputRule input(int index, const Types& in) const;
  /// Each place of the index is looked up by itself, as a token is.
  bool runs_along(int input, int along, const Types& /*in*/) const { return input == 0 && along == axis; }
};

// They differ only in the name that plans and errors show.
struct Gather : Gathering {
  static constexpr std::string_view name = "gather";
};
struct IndexSelect : Gathering {
  static constexpr std::string_view name = "index_select";
};

/// (x, index, source) -> y. Left out, `x` is zeros.
struct ScatterAdd : AlongAxis {
  /// Of the result's axis.
  int64_t size;

  static constexpr std::string_view name = "scatter_add";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static Rounding rounding() { return Rounding::promote; }
  InputRule input(int index, const Types& in) const;
  bool runs_along(int input, int along, const Types& in) const;
};

/// (state, index, source) -> (). The index is a list or a scalar, and the last of equal places counts.
struct IndexCopy : AlongAxis {
  static constexpr std::string_view name = "index_copy";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) { return input == 0; }
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::strided; }
  InputRule input(int index, const Types& in) const;
  bool runs_along(int input, int along, const Types& /*in*/) const { return input == 1 || along == axis; }
};

/// (x) -> y
struct Flip {
  /// Distinct, and not negative.
  std::vector<int> axes;

  static constexpr std::string_view name = "flip";
  static Types infer(const Types& in) { return {in.at(0)}; }
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const { return apply_op(*this, backward.gradients); }
  std::string attributes() const;
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::strided; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  bool runs_along(int input, int along, const Types& in) const;
};

}  // namespace plumb::ops
