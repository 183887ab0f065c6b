#pragma once

#include "plumb/core/op.h"

// Ops that only place values. They take every element type.

namespace plumb::ops {

/// () -> y
struct Fill {
  TensorType type;
  double value;

  static constexpr std::string_view name = "fill";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::as_stored}; }
};

/// (state, value) -> ()
struct Assign {
  static constexpr std::string_view name = "assign";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static bool writes(int input) { return input == 0; }
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (state, optional term) -> (): adds `factor` times the term, or else `factor` itself, to a counter or a
/// running total. Only a float32 total takes a term.
struct Accumulate {
  double factor;

  static bool takes(const TensorType& state) {
    return state.shape.count() == 1 && (state.dtype == DType::float32 || state.dtype == DType::int64);
  }

  static constexpr std::string_view name = "accumulate";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) { return input == 0; }
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) {
    return in[index].dtype == DType::int64 ? InputRule::counter() : InputRule{InputRule::as_stored};
  }
};

/// (x) -> y. No program traces it: assign_layouts() adds one where a reader needs values to lie otherwise.
struct Copy {
  static constexpr std::string_view name = "copy";
  static Types infer(const Types& in) { return in; }
  static void reference(Arrays& in, Arrays& out) { out = in; }
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::strided; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
};

/// (x) -> y, in PyTorch's order
struct Reshape {
  Shape shape;
  bool stops_gradient = false;

  static constexpr std::string_view name = "reshape";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  Tensors gradient(const Backward& backward) const;
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::view; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (x) -> y
struct Broadcast {
  Shape shape;

  static constexpr std::string_view name = "broadcast";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::view; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (x) -> y, whose axis i is x's axis `axes[i]`. Axes, here and below, are not negative.
struct Permute {
  std::vector<int> axes;

  static constexpr std::string_view name = "permute";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::view; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (parts...) -> y
struct Concat {
  int axis;

  static constexpr std::string_view name = "concat";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const { return "axis " + std::to_string(axis); }
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (x) -> y. It has no gradient rule: GradientSum joins those of all the slices of one value.
struct Slice {
  int axis;
  int64_t begin, end;

  static constexpr std::string_view name = "slice";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::move; }
  static Layout layout() { return Layout::view; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
