#pragma once

#include "plumb/core/op.h"

namespace plumb::ops {

/// (a, b, optional bias [n]) -> y [m, n], where a is [m, k] and b is [k, n] once transposed as asked.
struct MatMul {
  bool transpose_a = false;
  bool transpose_b = false;

  static constexpr std::string_view name = "matmul";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  double flops(const Types& in, const Types& out) const;
  std::string attributes() const;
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
};

}  // namespace plumb::ops
