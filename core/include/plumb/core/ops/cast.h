#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (tensors...) -> each as `to`, rounded to nearest even. It takes many so that one launch casts all the
/// weights. Every type is float32, float16 or bfloat16.
struct Cast {
  DType to;

  static constexpr std::string_view name = "cast";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out) { out = in; }
  static Tensors gradient(const Backward& backward) { return backward.gradients; }
  static std::string attributes() { return {}; }
  static Rounding rounding() { return {Rounding::none, Rounding::all}; }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::as_stored}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
