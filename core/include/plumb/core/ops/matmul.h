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

}  // namespace plumb::ops
