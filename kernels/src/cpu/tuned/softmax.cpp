#include "cpu/common/softmax.h"

#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {

std::vector<Kernel> softmax_kernels(const Node& node, const Context& context) {
  const auto in_vectors = [&simd = context.simd](float* values, int64_t count) {
    simd.unary(ops::Unary::exp, values, count, values);
  };
  std::optional<Kernel> kernel = common::softmax_kernel_with(in_vectors, node, context.pool);
  if (!kernel) return {};
  return {std::move(*kernel)};
}

}  // namespace plumb::cpu::tuned
