#pragma once

#include "plumb/core/graph.h"

namespace plumb::ops {

/// How a matrix, or each in a stack of them, lies in memory, as BLAS describes it.
struct StoredMatrix {
  /// Nothing unless its rows or its columns are contiguous, and do not overlap.
  static std::optional<StoredMatrix> of(const Shape& shape, const Shape::Index& strides);

  bool by_columns;
  /// In values, from one row to the next, or one column; and from one matrix to the next.
  int64_t stride, batch_stride;
};

/// (a, b, optional bias [n]) -> y [m, n], where a is [m, k] and b is [k, n] once transposed as asked.
struct MatMul {
  bool transpose_a = false;
  bool transpose_b = false;

  /// How factor 0 or 1 lies, once transposed as asked.
  StoredMatrix stored(const Value& operand, int factor) const;

  static constexpr std::string_view name = "matmul";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  double flops(const Types& in, const Types& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::product; }
  static Layout layout() { return Layout::matrices; }
  InputRule input(int index, const Types& in) const;
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (a, b) -> y [batch, m, n]: a MatMul for each place along axis 0.
struct BatchedMatMul {
  MatMul each;

  static constexpr std::string_view name = "batched_matmul";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  double flops(const Types& in, const Types& out) const;
  std::string attributes() const { return each.attributes(); }
  static Rounding rounding() { return Rounding::product; }
  static Layout layout() { return Layout::matrices; }
  InputRule input(int index, const Types& in) const { return each.input(index, in); }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

}  // namespace plumb::ops
