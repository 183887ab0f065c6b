#include "plumb/core/ops/loss.h"

#include "cpu/cross_entropy.h"
#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {

std::vector<Kernel> loss_kernels(const Node& node, const Context& context) {
  if (!node.op.is<ops::CrossEntropy>()) return {};
  return {cross_entropy_kernel("softmax cross-entropy", node, context.pool,
                               {context.simd.largest_logit, context.simd.exponentiate, context.simd.sum_row},
                               context.simd.conversions)};
}

}  // namespace plumb::cpu::tuned
