#include "cpu/common/softmax.h"

#include "cpu/tuned/kernels.h"
#include "plumb/core/ops/elementwise.h"

namespace plumb::cpu::tuned {

std::vector<Kernel> softmax_kernels(const Node& node, const Context& context) {
  const Map<float> exp = context.simd.map_of(ops::Function::named("exp").index);
  const auto in_vectors = [exp](float* values, int64_t count) {
    exp(values, values, values, count, values, nullptr);
  };
  std::optional<Kernel> kernel = common::softmax_kernel_with(in_vectors, node, context.pool);
  if (!kernel) return {};
  return {std::move(*kernel)};
}

}  // namespace plumb::cpu::tuned
