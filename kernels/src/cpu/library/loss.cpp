#include "plumb/core/ops/loss.h"

#include "cpu/cross_entropy.h"
#include "cpu/library/kernels.h"

namespace plumb::cpu::library {

std::optional<Kernel> loss_kernel(const Node& node, const Context& context) {
  if (!node.op.is<ops::CrossEntropy>()) return std::nullopt;
  return cross_entropy_kernel("eigen", node, context.pool, context.eigen.softmax);
}

}  // namespace plumb::cpu::library
