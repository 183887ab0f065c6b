#pragma once

#include "cuda/code/sum.h"
#include "cuda/code/walk.h"
#include "cuda/tiles.h"

namespace plumb::cuda {

/// Sums over the axes along which `to` broadcasts to `from`, and scales the result.
class Sum {
 public:
  Sum(const Context& context, const Value& from, const Value& to, Packing packing, float scale = 1);

  size_t workspace_bytes() const { return passes_.workspace_bytes(); }
  void enqueue(const Buffer& x, const Buffer& y, void* workspace) const;

 private:
  Walk summed_, kept_;
  float scale_;
  ColumnPasses<SumArguments> passes_;
};

/// The same, from a node's input to its output.
std::vector<Kernel> sum_kernels(const Node& node, const Context& context, float scale = 1);

}  // namespace plumb::cuda
