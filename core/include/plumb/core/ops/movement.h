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
};

/// (state, value) -> ()
struct Assign {
  static constexpr std::string_view name = "assign";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static bool writes(int input) { return input == 0; }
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
};

/// (x) -> y. Keeps PyTorch's order, so to or from rank 4 it may be a transposition in memory.
struct Reshape {
  Shape shape;
  bool stops_gradient = false;

  static constexpr std::string_view name = "reshape";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  Tensors gradient(const Backward& backward) const;
};

/// (x) -> y
struct Broadcast {
  Shape shape;

  static constexpr std::string_view name = "broadcast";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  static Tensors gradient(const Backward& backward);
};

/// (x) -> y, whose axis i is x's axis `axes[i]`. Axes, here and below, are not negative.
struct Permute {
  std::vector<int> axes;

  static constexpr std::string_view name = "permute";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
};

/// (parts...) -> y
struct Concat {
  int axis;

  static constexpr std::string_view name = "concat";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
};

/// (x) -> y
struct Slice {
  int axis;
  int64_t begin, end;

  static constexpr std::string_view name = "slice";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  std::string attributes() const;
};

}  // namespace plumb::ops
